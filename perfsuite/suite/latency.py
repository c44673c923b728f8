"""A model's latency as a fixed cost, a cost for each GFLOP and a cost for each layer."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from perfsuite.judge import ranking, student
from perfsuite.results.saved_run import Measurement

DRIFT = 0.25
"""A machine's speed differs by this much between runs, which one run's rounds cannot show."""


@dataclass(frozen=True)
class Slope:
    low: float
    high: float


def _slope(values: Sequence[float], misfit: float) -> Slope | None:
    """None unless it is clearly above 0."""
    mean, count = statistics.fmean(values), len(values)
    margin = (
        student.critical(ranking.ERROR / 3, count - 1) * statistics.stdev(values) / math.sqrt(count)
    )
    margin = math.hypot(margin, 2 * misfit, DRIFT * mean)
    return Slope(mean - margin, mean + margin) if mean > 1.25 * margin else None


def fit(models: Sequence[Measurement]) -> dict[str, Slope | None]:
    """Least squares in each round. Nothing, if the models are too alike to separate the terms."""
    import numpy as np

    terms = np.array([[1, one.counts["flops"] / 1e9, one.counts["layers"]] for one in models])
    rounds = min((len(one.rounds) for one in models), default=0)
    if len(models) < 4 or rounds < 2 or np.linalg.matrix_rank(terms) < 3:
        return {}
    seconds = np.array([one.rounds[:rounds] for one in models])
    weights = np.linalg.lstsq(terms, seconds, rcond=None)[0]
    # What the three terms leave unexplained in every round makes each of them less certain.
    residuals = (seconds - terms @ weights).mean(axis=1)
    misfits = np.sqrt(
        np.diag(np.linalg.inv(terms.T @ terms)) * (residuals**2).sum() / (len(models) - 3)
    )
    names = ("a call", "a GFLOP", "a layer")
    return {
        n: _slope(w.tolist(), float(m)) for n, w, m in zip(names, weights, misfits, strict=True)
    }
