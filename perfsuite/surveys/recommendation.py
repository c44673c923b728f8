"""Recommending an encoding or a call style. A difference within noise decides nothing."""

import math
import statistics
from collections.abc import Sequence

from perfsuite.judge import signed_rank
from perfsuite.results.survey import Crossover, Encoding, Estimate, Round, Timing

WORTHWHILE = 1.05


def _mean(values: Sequence[float]) -> Estimate:
    from scipy import stats

    mean = statistics.fmean(values)
    if len(values) < 2:
        return Estimate(mean)
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return Estimate(mean, max(0.0, mean - margin), mean + margin)


def project(name: str, rounds: Sequence[Round], images: int) -> Encoding:
    write, read, size = (
        _mean([images * getattr(one, amount) for one in rounds])
        for amount in ("write", "read", "size")
    )
    worst = min((one.psnr for one in rounds if one.psnr is not None), default=None)
    return Encoding(name, write, read, size, worst is None and name != "jpeg", worst, rounds)


def _ratio(slow: Sequence[float], fast: Sequence[float]) -> Estimate:
    logs = [math.log(one / other) for one, other in zip(slow, fast, strict=False)]
    bounds = signed_rank.interval(logs)
    return Estimate(
        math.exp(signed_rank.estimate(logs)), *(math.exp(min(b, 60)) for b in bounds or ())
    )


def _reads(encoding: Encoding, speed: float) -> list[float]:
    """Reading and decoding overlap, so the slower of the two sets the pace."""
    return [max(one.read, one.size / speed) for one in encoding.rounds]


def gain(encoding: Encoding, over: Encoding, speed: float) -> Estimate:
    return _ratio(_reads(over, speed), _reads(encoding, speed))


def _is_clear(found: Estimate) -> bool:
    return found.value > WORTHWHILE and (found.low is None or found.low > 1)


def best_encoding(encodings: Sequence[Encoding], speed: float) -> Encoding:
    """The smallest of those that are read as fast as any."""
    fastest = min(encodings, key=lambda one: sum(_reads(one, speed)))
    tied = [one for one in encodings if not _is_clear(gain(fastest, one, speed))]
    smallest = min(one.size.value for one in tied)
    return next(one for one in tied if one.size.value <= 1.01 * smallest)


def crossovers(encodings: Sequence[Encoding], fastest: Encoding) -> list[Crossover]:
    """As the disk slows, a smaller encoding wins once the disk holds the larger to its pace."""
    smaller = [one for one in encodings if one.size.value * WORTHWHILE < fastest.size.value]
    if not smaller:
        return []
    following = best_encoding(smaller, math.inf)
    below = fastest.size.value / following.read.value
    return [Crossover(below, following.name), *crossovers(smaller, following)]


def best_style(timings: Sequence[Timing]) -> str | None:
    """`timings` come simplest first. A style whose outputs differ is never recommended."""
    if not (sound := [one for one in timings if one.equal is not False]):
        return None
    fastest = min(sound, key=lambda one: one.median)
    return next(t.style for t in sound if not _is_clear(_ratio(t.times[:50], fastest.times)))
