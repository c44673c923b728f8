"""Comparing different benchmarks of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from perfsuite.results.saved_run import Measurement

DRIFT = 1.10
"""A machine's speed wanders between benchmarks, which their own quartiles cannot show."""


def is_tie(one: Measurement, other: Measurement) -> bool:
    faster, slower = sorted((one, other), key=lambda measurement: measurement.per_item())
    return slower.per_item("q1") <= faster.per_item("q3") * DRIFT


def leaders(field: Mapping[str, Measurement]) -> list[str]:
    """The fastest, then all that tie with it."""
    ranked = sorted(field, key=lambda name: field[name].per_item())
    return [name for name in ranked if is_tie(field[ranked[0]], field[name])]


@dataclass(frozen=True)
class LatencyFit:
    """Seconds = fixed + per_gflop * GFLOPs + per_layer * layers."""

    fixed: float
    per_gflop: float
    per_layer: float
    explained: float


def fit_latency(models: Sequence[Measurement]) -> LatencyFit | None:
    """Least squares. None where the models are too few or too alike to separate the terms."""
    import numpy as np

    terms = np.array([[1, one.counts["flops"] / 1e9, one.counts["layers"]] for one in models])
    seconds = np.array([one.median for one in models])
    if len(models) < 4 or np.linalg.matrix_rank(terms) < 3:
        return None
    weights = np.linalg.lstsq(terms, seconds, rcond=None)[0]
    unexplained = np.var(seconds - terms @ weights) / (np.var(seconds) or 1.0)
    fixed, per_gflop, per_layer = map(float, weights)
    return LatencyFit(fixed, per_gflop, per_layer, 1 - float(unexplained))
