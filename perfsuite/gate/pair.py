"""One pair: both sides run the same calls in short, alternating batches."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from perfsuite.results.gate_result import Sample

BATCH_SECONDS = 0.01
MIN_BATCHES = 4
LONG_CALLS = 20
LONG_SECONDS = 0.25
MAX_LONG_SECONDS = 5.0
"""Calls too slow for LONG_CALLS of them to fit in this are not watched for stalls."""

Batch = Callable[[int], tuple[float, float]]
"""Makes that many calls; returns the seconds a call, and what one costs in waiting."""


@dataclass(frozen=True)
class Plan:
    limit: float
    seconds: float
    """For both sides together. A pair that is precise sooner stops sooner."""
    fresh: bool = False
    long: bool = False
    watch: bool = False
    """Go on with head alone until a rare stall would have shown."""


@dataclass(frozen=True)
class Pace:
    cost: float
    rounds: int | None
    """How many calls a pedantic test allows."""

    @property
    def size(self) -> int:
        if self.rounds is not None:
            affordable = round(BATCH_SECONDS / self.cost) if self.cost else 1
            return max(1, min(affordable, self.rounds // (2 * MIN_BATCHES)))
        return max(1, round(BATCH_SECONDS / max(self.cost, 1e-9)))

    @property
    def long_batches(self) -> int:
        calls = max(LONG_CALLS, LONG_SECONDS / max(self.cost, 1e-9))
        return math.ceil(min(calls, self.rounds or calls) / self.size)

    def has_room(self, batches: int) -> bool:
        return self.rounds is None or batches * self.size <= self.rounds


def _error(base: Sequence[float], head: Sequence[float]) -> float:
    """The standard error of the ratio of totals. It only decides when to stop."""
    base_mean, head_mean = (statistics.fmean(side) or 1.0 for side in (base, head))
    gaps = [h / head_mean - b / base_mean for b, h in zip(base, head, strict=True)]
    return math.sqrt(sum(gap * gap for gap in gaps) / (len(gaps) - 1) / len(gaps))


def _has_stall(times: Sequence[float], pace: Pace, limit: float) -> bool:
    """Whether the slowest batch alone would put a long pair past twice the limit."""
    usual = statistics.median_low(times)
    return max(times) - usual > 2 * limit * pace.long_batches * usual


def _is_enough(times: tuple[list[float], list[float]], pace: Pace, plan: Plan) -> bool:
    count = len(times[0])
    spent = 2 * count * pace.size * pace.cost
    if not pace.has_room(count + 1):
        return True
    if plan.long and count < pace.long_batches and spent < 2 * MAX_LONG_SECONDS:
        return False
    if count % 2:
        return pace.cost > 2 * plan.seconds
    return spent >= plan.seconds or (count >= MIN_BATCHES and _error(*times) < plan.limit / 3)


def _watch(head: Batch, times: list[float], pace: Pace) -> list[float]:
    seen = list(times)
    if pace.long_batches * pace.size * pace.cost <= MAX_LONG_SECONDS:
        while len(seen) < pace.long_batches and pace.has_room(len(seen) + 1):
            seen.append(head(pace.size)[0])
    return seen


def alternate(base: Batch, head: Batch, pace: Pace, plan: Plan, rng: random.Random) -> Sample:
    sides = (base, head)
    order = [0, 1]
    rng.shuffle(order)
    if pace.rounds is None and pace.cost < BATCH_SECONDS:
        # Both sides warmed up at once, then slept for unequal times. This batch is not counted.
        pace = Pace(max(sides[side](pace.size)[1] for side in order), None)
    times: tuple[list[float], list[float]] = ([], [])
    while not times[0] or not _is_enough(times, pace, plan):
        if len(times[0]) % 2:
            order.reverse()
        else:
            rng.shuffle(order)
        for side in order:
            times[side].append(sides[side](pace.size)[0])
    return _sample(*times, _watch(head, times[1], pace) if plan.watch else times[1], pace, plan)


def solo(side: Batch, pace: Pace, plan: Plan) -> list[float]:
    """One side's batches, for when the other cannot be alive."""
    count = max(pace.long_batches, round(plan.seconds / 2 / max(pace.cost * pace.size, 1e-9)))
    count = min(count, max(1, int(MAX_LONG_SECONDS / max(pace.cost * pace.size, 1e-9))))
    return [side(pace.size)[0] for done in range(count) if pace.has_room(done + 1)]


def joined(base: list[float], head: list[float], pace: Pace, plan: Plan) -> Sample:
    """The pair that two solo runs make."""
    means = (statistics.fmean(base), statistics.fmean(head))
    return Sample(*means, plan.fresh, len(head) * pace.size, long=True)


def _sample(
    base: list[float], head: list[float], seen: list[float], pace: Pace, plan: Plan
) -> Sample:
    return Sample(
        statistics.fmean(base),
        statistics.fmean(head),
        plan.fresh,
        len(head) * pace.size,
        long=plan.long or len(head) >= pace.long_batches,
        stall=_has_stall(seen, pace, plan.limit),
    )
