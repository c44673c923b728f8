"""What must be shown about each kind of thing. All that differs between kinds is in this table."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from perfsuite.common.metrics import MetricSpec
from perfsuite.common.thresholds import (
    AFFORDABLE_SECONDS,
    COARSE_BOUND,
    COARSE_MISSES,
    FEWEST_INTERPRETERS,
    MEMORY_LIMIT,
    MISSES,
    MOST_INTERPRETERS,
    SINGLE_CALL_ERROR,
    WHOLE_RUN_ERROR,
)
from perfsuite.gate.judge.noise import CHANGES


class _Columns(NamedTuple):
    title: str
    interpreters: int = 1
    """A pass takes pairs from at least so many interpreters on each side."""
    least_bound: float = 0.0
    """A pass rules out twice the limit, or this much if that is more."""
    error: float = WHOLE_RUN_ERROR
    """A reading that has no standard error of its own is given this one."""
    least_limit: float = 0.0
    """A tighter limit is stretched to this one, and the readings with it, since they are exact."""


class Row(_Columns, Enum):
    REACHED_BENCHMARK = _Columns("reached benchmark", FEWEST_INTERPRETERS, error=SINGLE_CALL_ERROR)
    OTHER_BENCHMARK = _Columns("other benchmark", 1, COARSE_BOUND, SINGLE_CALL_ERROR)
    DISPATCH = _Columns("dispatch", error=SINGLE_CALL_ERROR)
    QUICK_COMMAND = _Columns("quick command", FEWEST_INTERPRETERS)
    SLOW_COMMAND = _Columns("slow command", FEWEST_INTERPRETERS, COARSE_BOUND)
    MODEL = _Columns("model", 1, COARSE_BOUND)
    WHOLE_TEST = _Columns("whole test")
    TESTS = _Columns("changed function", FEWEST_INTERPRETERS)
    SMALL_FUNCTION = _Columns("changed function under its floor")
    STARTUP = _Columns("start-up")
    REACHED_MEMORY = _Columns("reached memory", FEWEST_INTERPRETERS, least_limit=MEMORY_LIMIT)
    OTHER_MEMORY = _Columns("other memory", 1, COARSE_BOUND, least_limit=MEMORY_LIMIT)
    COUNT = _Columns("exact count", error=0.0, least_limit=1.0)


def affordable_interpreters(start_seconds: float) -> int:
    """A reached benchmark must pass in more interpreters where they are quick to start."""
    return min(MOST_INTERPRETERS, int(AFFORDABLE_SECONDS / max(start_seconds, 1e-3)))


@dataclass(frozen=True)
class Goal:
    """One row of the table, with the limit and the floor that the project has chosen."""

    spec: MetricSpec
    row: Row
    affordable: int = 1
    """So many interpreters are asked for, if that is more than the row's."""

    @property
    def interpreters(self) -> int:
        return max(self.row.interpreters, self.affordable)

    @property
    def _stretched_limit(self) -> float:
        return max(self.spec.limit or 0, self.row.least_limit, 1e-9)

    @property
    def rules_out(self) -> float:
        """The growth that a pass excludes. An exact count needs no margin over its limit."""
        margin = 1 if self.row is Row.COUNT else 2
        return max(margin * self._stretched_limit, self.row.least_bound)

    @property
    def misses(self) -> float:
        return COARSE_MISSES if self.row.least_bound else MISSES

    @property
    def limit(self) -> float:
        return math.log1p(self._stretched_limit)

    @property
    def bound(self) -> float:
        return math.log1p(self.rules_out)

    def _scale(self, amount: float) -> float:
        """A difference is a share of this, so one that is past the limit is past the floor too."""
        allowed = max((self.spec.limit or 0) * amount, self.spec.floor, 1e-15)
        return allowed / self._stretched_limit

    def log_ratio(self, base: float, head: float) -> float:
        size = math.log1p(abs(head - base) / self._scale(min(base, head)))
        return math.copysign(min(size, CHANGES[-1] / 2), head - base)

    def head_for(self, base: float, log_ratio: float) -> float:
        """The amount that has this log ratio to `base`."""
        share = math.expm1(abs(log_ratio))
        if log_ratio >= 0:
            return base + share * self._scale(base)
        in_proportion = base / (1 + share * (self.spec.limit or 0) / self._stretched_limit)
        return max(0.0, min(in_proportion, base - share * self._scale(0)))
