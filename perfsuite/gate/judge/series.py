"""The pairs of one metric of one item, and what the rule and its guards make of them."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from perfsuite.common import thresholds
from perfsuite.gate.judge import rule
from perfsuite.gate.judge.goals import Goal, Row
from perfsuite.gate.judge.noise import Pair
from perfsuite.gate.judge.rule import Decision, Interval
from perfsuite.gate.results.gate_result import Metric, MetricVerdict, Sample


@dataclass(frozen=True)
class Series:
    goal: Goal
    samples: tuple[Sample, ...] = ()
    false_alarms: float = thresholds.FALSE_ALARMS
    """This is its share of the run's."""
    why_not: str = ""
    """Why it cannot be compared, if it cannot."""

    def _pairs(self, samples: Sequence[Sample]) -> tuple[Pair, ...]:
        goal, factor = self.goal, thresholds.OWN_ERROR_FACTOR
        return tuple(
            Pair(
                goal.log_ratio(s.base, s.head),
                goal.row.error if s.error is None else factor * s.error,
            )
            for s in samples
        )

    def _median(self, samples: Sequence[Sample], errors: float = 0) -> float:
        return statistics.median(value + errors * error for value, error in self._pairs(samples))

    @cached_property
    def _in_order(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.in_order]

    @cached_property
    def _alone(self) -> list[Sample]:
        return [sample for sample in self.samples if not sample.in_order]

    @cached_property
    def _is_seen_in_order(self) -> bool:
        """Whether the pairs in order show a slowdown that pairs taken alone may not clear."""
        if not (self._in_order and self._alone):
            return False
        promised = max(self.goal.bound, math.log1p(thresholds.PROMISE))
        is_past_bound = self._median(self._in_order, -1) > self.goal.bound
        return is_past_bound or self._median(self._in_order, 2) > promised

    @cached_property
    def _differs_alone(self) -> bool:
        """Whether a slowdown hides without the earlier tests, or the call does other work there."""
        if not (self._in_order and self._alone):
            return False
        if self._is_seen_in_order and self._median(self._alone) < self._median(self._in_order) / 2:
            return True
        usual = [statistics.median(s.base for s in way) for way in (self._in_order, self._alone)]
        return self.goal.spec.name == "time" and max(usual) > thresholds.OTHER_WORK * min(usual)

    @cached_property
    def _long(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.long]

    @cached_property
    def has_levelled_off(self) -> bool:
        """Whether growth has ended in the long runs. Only those count then."""
        is_tried = self.goal.spec.may_level_off and bool(self._long)
        return is_tried and self._median(self._long) < self.goal.limit

    @cached_property
    def counted(self) -> Sequence[Sample]:
        """The samples that the rule is given."""
        if self.has_levelled_off:
            return self._long
        return self._in_order if self._differs_alone else self.samples

    @cached_property
    def interval(self) -> Interval | None:
        if not self.counted:
            return None
        return rule.interval(
            self._pairs(self.counted), self.goal.bound, self.false_alarms, self.goal.misses
        )

    @property
    def is_suspect(self) -> bool:
        return bool(self.interval and self.interval.estimate > self.goal.limit)

    @property
    def needs_long_run(self) -> bool:
        """A cache that fills looks like a leak, so one long run must show that growth goes on."""
        return self.goal.spec.may_level_off and not self._long and self.is_suspect

    @property
    def needs_many_calls(self) -> bool:
        """A short pair can read worse than plain pytest would, as before a cache has filled."""
        worst = max((pair.value for pair in self._pairs(self.samples)), default=0.0)
        return bool(self._long) and worst - self._median(self._long) > math.log1p(
            thresholds.NOTABLE
        )

    @cached_property
    def by_rule(self) -> Decision:
        if not self.interval:
            return Decision.UNDECIDED
        return rule.decide(self.interval, self.goal.limit, self.goal.bound)

    @property
    def _awaits_order(self) -> bool:
        """What was seen in order is cleared only in order."""
        return self._is_seen_in_order and self.counted is self.samples

    @property
    def _may_pass(self) -> bool:
        return len(self.samples) >= self.goal.interpreters and not self._awaits_order

    @property
    def needs_order(self) -> bool:
        return self._differs_alone or (self._awaits_order and self.by_rule is Decision.PASSED)

    @cached_property
    def decision(self) -> Decision:
        if self.by_rule is Decision.IMPROVED and self.goal.spec.probe and len(self.samples) == 1:
            return Decision.PASSED if self._may_pass else Decision.UNDECIDED  # The probe was rough.
        is_regressed = self.by_rule is Decision.REGRESSED
        is_allowed = not self.needs_long_run if is_regressed else self._may_pass
        return self.by_rule if is_allowed else Decision.UNDECIDED

    @property
    def has_passed(self) -> bool:
        return self.decision in (Decision.PASSED, Decision.IMPROVED)

    @property
    def is_open(self) -> bool:
        is_judged = self.goal.spec.limit is not None and not self.why_not
        return is_judged and (self.decision is Decision.UNDECIDED or self._is_nearly_improved)

    @property
    def _is_nearly_improved(self) -> bool:
        """A large gain is worth the pair that shows it, though the pass already stands."""
        is_timed = self.goal.interpreters > 1 and not self.goal.spec.probe
        is_timed = is_timed and len(self.samples) < thresholds.MOST_INTERPRETERS
        is_large = self.interval and self.interval.estimate < -math.log1p(thresholds.NOTABLE)
        return bool(is_timed and is_large) and self.decision is Decision.PASSED

    @property
    def is_huge(self) -> bool:
        return bool(self.samples) and all(is_huge(s.base, s.head) for s in self.samples)

    def after(self, sample: Sample) -> "Series":
        return replace(self, samples=(*self.samples, sample))

    def _ruled_out(self, interval: Interval) -> float | None:
        for growth in (self.goal.rules_out, max(self.goal.rules_out, thresholds.COARSE_BOUND)):
            if interval.high < math.log1p(growth) and self._may_pass:
                return growth
        return None

    def metric(self) -> Metric:
        """Its figures for a report. The interval is the one that decided."""
        spec, goal = self.goal.spec, self.goal
        if self.why_not or not (interval := self.interval):
            verdict: MetricVerdict = "skipped" if self.why_not else "inconclusive"
            return Metric(verdict, spec.unit, limit=spec.limit, reason=self.why_not)
        base = statistics.median(sample.base for sample in self.counted)
        head, low, high = (
            goal.head_for(base, value) for value in (interval.estimate, interval.low, interval.high)
        )
        is_exact = goal.row is Row.COUNT
        if is_exact or not base:
            head = statistics.median(sample.head for sample in self.counted)
        has_interval = base > 0 and not is_exact
        return Metric(
            self.decision.value,
            spec.unit,
            base,
            head,
            head / base if base else None if head else 1.0,
            min(low / base, 1e30) if has_interval else None,
            min(high / base, 1e30) if has_interval else None,
            spec.limit,
            samples=self.samples,
            floor=spec.floor,
            ruled_out=self._ruled_out(interval)
            if spec.unit == "s" and spec.family in ("time", "training_step")
            else None,
            suspect=self.decision is Decision.UNDECIDED and self.is_suspect,
        )


def is_huge(base: float, head: float) -> bool:
    """Whether a call has become so slow that each further call only delays its verdict."""
    return head > max(thresholds.OTHER_WORK * base, base + thresholds.HUGE_SECONDS)
