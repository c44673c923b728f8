"""What the gate would decide, many times over, given noise like that of recorded pairs."""

import math
import random
from collections.abc import Sequence

from perfsuite.judge.trial import Trial, share_false_alarms
from perfsuite.results.gate_result import Sample

LIMITS = (0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5)
REPEATS = 100
AFFORDABLE_PAIRS = 14


def log_ratios(samples: Sequence[Sample]) -> list[float]:
    return [math.log(one.head / one.base) for one in samples if one.base and one.head]


def simulate(
    noise: Sequence[Sequence[float]],
    limit: float,
    slowdown: float,
    rng: random.Random,
    *,
    mirror: bool = True,
) -> list[Trial]:
    """One run. `mirror` flips signs at random, which removes any bias from the noise."""

    def feed(trial: Trial, values: Sequence[float], *, fresh: bool) -> None:
        value = rng.choice(values) * (rng.choice((-1, 1)) if mirror else 1)
        trial.add(Sample(1.0, math.exp(value) * (1 + slowdown), fresh))

    trials = [Trial(limit) for _ in noise]
    for trial, values in zip(trials, noise, strict=True):
        while trial.state == "screening":
            feed(trial, values, fresh=False)
    share_false_alarms(trials)
    for trial, values in zip(trials, noise, strict=True):
        while trial.state in ("suspect", "hopeful"):
            feed(trial, values, fresh=True)
    return trials


def smallest_limit(noise: Sequence[float]) -> float | None:
    """The least that soon clears unchanged code, and nearly always catches twice itself."""
    rng = random.Random(0)

    def holds(limit: float, slowdown: float, verdict: str, pairs: float) -> bool:
        misses = 0
        for _ in range(REPEATS):
            (trial,) = simulate([noise], limit, slowdown, rng)
            misses += trial.verdict != verdict or len(trial.samples) > pairs
            if misses > 0.05 * REPEATS:
                return False
        return True

    for limit in LIMITS:
        if holds(limit, 0, "passed", AFFORDABLE_PAIRS) and holds(
            limit, 2 * limit, "regressed", math.inf
        ):
            return limit
    return None
