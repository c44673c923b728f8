"""Recommending an encoding or a call style. A difference within noise decides nothing."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import astuple

from perfsuite.judge import student
from perfsuite.judge.ranking import Contest, Rounds
from perfsuite.results.survey import Crossover, Encoding, Estimate, Round, Timing

LIMIT = 0.05


def _mean(values: Sequence[float]) -> Estimate:
    mean = statistics.fmean(values)
    if len(values) < 2:
        return Estimate(mean)
    margin = student.critical(0.05, len(values) - 1) * statistics.stdev(values) / len(values) ** 0.5
    return Estimate(mean, max(0.0, mean - margin), mean + margin)


def project(name: str, rounds: Sequence[Round], images: int) -> Encoding:
    write, read, size = (
        _mean([images * getattr(one, amount) for one in rounds])
        for amount in ("write", "read", "size")
    )
    worst = min((one.psnr for one in rounds if one.psnr is not None), default=None)
    return Encoding(name, write, read, size, worst is None and name != "jpeg", worst, rounds)


def _leaders(rounds: Rounds) -> list[str]:
    """Under three rounds, intervals would tie everything, so the estimates decide."""
    contest = Contest(rounds, LIMIT)
    if min(map(len, rounds.values())) >= 3:
        return contest.leaders()
    return [name for name in rounds if contest.ratio(name, contest.order[0]).value <= 1 + LIMIT]


def _reads(encoding: Encoding, speed: float) -> list[float]:
    """Reading and decoding overlap, so the slower of the two sets the pace."""
    return [max(one.read, one.size / speed) for one in encoding.rounds]


def gain(encoding: Encoding, over: Encoding, speed: float) -> Estimate:
    contest = Contest({"new": _reads(encoding, speed), "old": _reads(over, speed)}, LIMIT)
    return Estimate(*astuple(contest.ratio("old", "new")))


def best_encoding(encodings: Sequence[Encoding], speed: float) -> Encoding:
    """The smallest of those that are read as fast as any."""
    leaders = _leaders({one.name: _reads(one, speed) for one in encodings})
    tied = [one for one in encodings if one.name in leaders]
    smallest = min(one.size.value for one in tied)
    return next(one for one in tied if one.size.value <= 1.01 * smallest)


def crossovers(encodings: Sequence[Encoding], fastest: Encoding) -> list[Crossover]:
    """As the disk slows, a smaller encoding wins once the disk holds the larger to its pace."""
    smaller = [one for one in encodings if one.size.value * (1 + LIMIT) < fastest.size.value]
    if not smaller:
        return []
    following = best_encoding(smaller, math.inf)
    below = fastest.size.value / following.read.value
    return [Crossover(below, following.name), *crossovers(smaller, following)]


def best_style(timings: Sequence[Timing]) -> str | None:
    """`timings` come simplest first. A style whose outputs differ is never recommended."""
    if not (sound := [one for one in timings if one.equal is not False]):
        return None
    leaders = _leaders({one.style: one.times for one in sound})
    return next(one.style for one in sound if one.style in leaders)
