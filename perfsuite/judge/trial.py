"""One metric of one benchmark, from its first sample to its verdict. See docs/method.md."""

import math
import statistics
from dataclasses import dataclass, field, replace
from typing import Literal

from perfsuite.judge import ranks
from perfsuite.results.gate_result import Metric, MetricVerdict, Sample

FALSE_ALARMS = 0.01
"""For a whole run, whatever its size."""

FIRST_LOOK = 3
CLEARING_LOOKS = {5: 1 / 32, 7: 0.025, 10: 0.015, 14: 0.01, 20: 0.005, 28: 0.005, 40: 0.005}
"""By pairs so far, the chance that a look may take of clearing twice the limit."""
MAX_PAIRS = max(CLEARING_LOOKS)
SUSPICION = 0.01
CONVICTING_LOOKS = {0: 0.5, 3: 0.2, 7: 0.15, 12: 0.1, 20: 0.05}
"""By pairs past the fewest that could convict, a look's share of the false-alarm budget."""

EXACT_PAIRS = 3
"""Fresh pairs in which an exact count must repeat, to show that it is not drawn at random."""

State = Literal[
    "screening", "suspect", "hopeful", "passed", "regressed", "improved", "inconclusive", "skipped"
]


def fewest_to_convict(alpha: float) -> int:
    return math.ceil(-math.log2(alpha * CONVICTING_LOOKS[0]))


def _ratio(log_ratio: float) -> float:
    return math.exp(min(log_ratio, 60))


@dataclass
class Trial:
    limit: float
    unit: str = "s"
    state: State = "screening"
    alpha: float = FALSE_ALARMS
    """This trial's share of the false-alarm budget, set before its first fresh sample."""
    samples: list[Sample] = field(default_factory=list)
    floor: float = 0.0
    exact: bool = False
    """A count. While it repeats exactly, it needs no statistics."""
    reason: str = ""

    def wants(self, *, fresh: bool) -> bool:
        return self.state in (("suspect", "hopeful") if fresh else ("screening",))

    @property
    def _limit(self) -> float:
        return max(self.limit, 1e-9)

    @property
    def _repeats(self) -> bool:
        return self.exact and len({(one.base, one.head) for one in self.samples}) == 1

    @property
    def stalls(self) -> bool:
        """Whether head stalls so regularly that short pairs say nothing."""
        long = [sample.stall for sample in self.samples if sample.long]
        return sum(sample.stall for sample in self.samples) >= 2 and 2 * sum(long) > len(long)

    @property
    def needs_long_pair(self) -> bool:
        return self.stalls or (bool(self.samples) and self.samples[-1].stall)

    def _counted(self, *, fresh: bool) -> list[Sample]:
        # Fresh pairs are never left out: choosing among them by head's stalls would bias the test.
        everything = fresh or not self.stalls
        return [one for one in self.samples if one.fresh == fresh and (everything or one.long)]

    def _log_ratios(self, samples: list[Sample]) -> list[float]:
        """Small values are padded, so that a difference past the limit is past the floor too."""
        pad = max(self.floor / self._limit, 1e-15)
        return [
            math.copysign(math.log1p(abs(gap) / max(min(one.base, one.head), pad)), gap)
            for one in samples
            for gap in [one.head - one.base]
        ]

    def is_past_limit(self, sample: Sample) -> bool:
        return self._log_ratios([sample])[0] > math.log1p(self._limit)

    def _best(self) -> list[Sample]:
        fresh = self._counted(fresh=True)
        return fresh if len(fresh) >= FIRST_LOOK else self._counted(fresh=False)

    @property
    def estimate(self) -> float:
        return ranks.estimate(self._log_ratios(self._best())) if self._best() else 0.0

    @property
    def pairs_to_next_look(self) -> int:
        if self.state == "screening":
            count = len(self._counted(fresh=False))
            return min((n - count for n in (FIRST_LOOK, *CLEARING_LOOKS) if n > count), default=1)
        return max(1, fewest_to_convict(self.alpha) - len(self._counted(fresh=True)))

    def add(self, sample: Sample) -> None:
        self.samples.append(sample)
        values = self._log_ratios(self._counted(fresh=sample.fresh))
        if self.state == "screening":
            self._screen(values)
        elif self.state == "suspect" and sample.fresh:
            self._confirm(values)
        elif self.state == "hopeful" and sample.fresh:
            self._confirm_gain([-value for value in values])

    def _clears(self, values: list[float]) -> bool:
        limit = math.log1p(self._limit)
        if self._repeats:
            return values[0] <= limit
        if self.floor and self.unit != "s" and len(values) == 2:
            return max(map(abs, values)) < limit
        if len(values) in (FIRST_LOOK, FIRST_LOOK + 1):
            # Noise centred on twice the limit lands this close to zero at most one time in three.
            return max(map(abs, values)) < limit
        chance = CLEARING_LOOKS.get(len(values), 0)
        return (
            chance > 0
            and ranks.estimate(values) < limit
            and ranks.p_below(values, math.log1p(2 * self._limit)) <= chance
        )

    def _screen(self, values: list[float]) -> None:
        limit, centre = math.log1p(self._limit), ranks.estimate(values)
        if self._repeats and len(values) > 1 and abs(centre) > limit:
            self.state = "suspect" if centre > 0 else "hopeful"
        elif centre > limit and ranks.p_above(values, 0) <= SUSPICION:
            self.state = "suspect"
        elif centre < -limit and len(values) <= 10:
            if ranks.p_below(values, -limit) <= SUSPICION:
                self.state = "hopeful"
            elif len(values) == 10 and self._clears(values):
                self.state = "passed"
        elif self._clears(values) and not (self.needs_long_pair and not self.stalls):
            self.state = "passed"
        if len(self.samples) >= MAX_PAIRS:
            self.end_screening()

    def end_screening(self) -> None:
        if self.state == "screening":
            self.state = "suspect" if self.estimate > math.log1p(self._limit) else "inconclusive"

    def _convicts(self, values: list[float]) -> bool:
        share = CONVICTING_LOOKS.get(len(values) - fewest_to_convict(self.alpha), 0)
        past_limit = ranks.estimate(values) > math.log1p(self._limit)
        if self._repeats:
            return past_limit and len(values) >= EXACT_PAIRS
        return past_limit and ranks.p_above(values, 0) <= self.alpha * share

    def _confirm(self, values: list[float]) -> None:
        if self._convicts(values):
            self.state = "regressed"
        elif self._clears(values):
            self.state = "passed"
        elif len(values) >= fewest_to_convict(self.alpha) + max(CONVICTING_LOOKS):
            self.state = "inconclusive"

    def _confirm_gain(self, gains: list[float]) -> None:
        if self._convicts(gains):
            self.state = "improved"
        elif len(gains) >= fewest_to_convict(self.alpha) + 3 or (
            len(gains) >= 2 and ranks.estimate(gains) <= math.log1p(self._limit)
        ):
            self.state = "passed"

    @property
    def verdict(self) -> MetricVerdict:
        match self.state:
            case "screening" | "suspect":
                return "inconclusive"
            case "hopeful":
                return "passed"
            case state:
                return state

    def metric(self) -> Metric:
        blank = Metric(self.verdict, self.unit, limit=self.limit, reason=self.reason)
        if not (best := self._best()):
            return blank
        base, head = (
            statistics.median(getattr(s, side) for s in best) for side in ("base", "head")
        )
        ratio = head / base if base else None if head else 1.0
        bounds = None
        if all(one.base and one.head for one in best):
            logs = [math.log(one.head / one.base) for one in best]
            ratio, bounds = _ratio(ranks.estimate(logs)), ranks.interval(logs)
        low, high = map(_ratio, bounds) if bounds and not self._repeats else (None, None)
        stalls = self.stalls and self.verdict != "passed"
        return replace(
            blank,
            base=base,
            head=head if self._repeats or not ratio or not base else base * ratio,
            ratio=ratio,
            low=low,
            high=high,
            reason="some calls stall" if stalls else self.reason,
            samples=tuple(self.samples),
            floor=self.floor,
        )


def share_false_alarms(trials: list[Trial], *, shards: int = 1) -> None:
    """Divide the run's budget among its suspects. Gains get one of their own."""
    for state in ("suspect", "hopeful"):
        accused = [trial for trial in trials if trial.state == state]
        for trial in accused:
            trial.alpha = FALSE_ALARMS / shards / len(accused)
