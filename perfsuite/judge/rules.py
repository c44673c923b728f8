"""The thresholds that screening and confirmation decide by. docs/method.md explains them."""

import math
from dataclasses import dataclass

Looks = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Rules:
    """`scripts/scoreboard/summary.py` replays recorded pairs through any value of these."""

    false_alarms: float = 0.01
    """The chance allowed to a whole run's signed-rank tests. Other conditions lower it further."""

    clearing_looks: Looks = (
        (5, 1 / 32),
        (7, 0.025),
        (10, 0.015),
        (14, 0.01),
        (20, 0.005),
        (28, 0.005),
        (40, 0.005),
    )
    """By pairs so far, the chance that a look may take of passing twice the limit."""

    most_pairs: int = 40

    first_seconds: float = 0.5
    first_fresh_seconds: float = 1.5
    added_seconds: float = 0.3
    most_seconds: float = 4.0
    """An undecided benchmark's pairs grow by `added_seconds` each, up to this. Against pairs of at
    most 1.5 s, that halves the misses at twice the limit, in the same time on unchanged code."""

    margin: float = 3.2
    margin_with_cpu: float = 2.2
    """Standard errors by which the mean must stay under twice the limit, to pass at any look."""

    improving_margin: float = 4.3
    """Standard errors by which a gain must pass the limit: Student's 95% bound for three pairs."""

    least_spread: float = 0.015
    """Of a pair's log ratio. The quietest of the scoreboard's benchmarks has this much."""

    passing_share: float = 0.8
    """Of the limit, that the estimate must stay under. Nearer to it, more pairs are taken."""

    early_passing_share: float = 0.5
    """The same before the first of `clearing_looks`. It passes a third fewer slowdowns of twice
    the limit, for 4% more pairs."""

    suspicion: float = 2.5
    """Standard errors above no change. A false suspicion costs only time."""

    convicting_looks: Looks = ((0, 0.4), *((more, 0.1) for more in (3, 7, 12, 20, 32, 50)))
    """By pairs past the fewest that could convict, a look's share of the false-alarm budget."""

    large_effects: Looks = ((3, 1.5), (4, 1.35), (6, 1.2))
    """By fresh pairs, the ratio that convicts when every pair, in screening too, is past it."""

    exact_pairs: int = 3
    """Fresh pairs in which an exact count must repeat, to show that it is not drawn at random."""

    generation_starts: tuple[int, ...] = (0, 2, *range(4, 68, 4))
    """The rounds of confirmation that begin with new interpreters."""

    coarse_bound: float = 0.25
    """The slowdown that a benchmark must rule out if the change does not reach it."""
    coarse_estimate: float = 0.1
    """Such a benchmark gets more pairs while it looks slower than this."""
    process_spread: float = 0.03
    """Of a log ratio, between processes. One pair's own batches cannot show it."""
    unknown_error: float = 0.1
    """Stands in for the standard error of a pair that has too few batches to know its own."""

    fewest_interpreters: int = 2

    def interpreters(self, start_seconds: float) -> int:
        """How many a reached benchmark passes on. Five miss a slowdown in half of them 1 in 32."""
        return max(self.fewest_interpreters, min(5, int(10 / max(start_seconds, 1e-3))))

    def pair_seconds(self, earlier_pairs: int, *, fresh: bool) -> float:
        """The most that a pair times, for both arms together."""
        first = self.first_fresh_seconds if fresh else self.first_seconds
        return min(first + self.added_seconds * earlier_pairs, self.most_seconds)

    def fewest_to_convict(self, false_alarms: float) -> int:
        return math.ceil(-math.log2(false_alarms * self.convicting_looks[0][1]))

    def generation(self, fresh_round: int) -> int:
        """Counted from the last generation of screening."""
        return sum(start <= fresh_round for start in self.generation_starts)
