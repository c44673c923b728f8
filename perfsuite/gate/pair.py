"""One pair: both sides run the same calls in short, alternating batches."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from perfsuite.results.gate_result import Sample

BATCH_SECONDS = 0.01
MIN_BATCHES = 4
LONG_CALLS = 20
LONG_SECONDS = 0.25
MAX_LONG_SECONDS = 5.0
"""Calls too slow for LONG_CALLS of them to fit in this are not watched for stalls."""


class Timed(NamedTuple):
    seconds: float
    """For one call, on the test's timer."""
    cost: float
    """For one call, in waiting."""
    room: int = 10**9
    """How many more calls fit before a leak could do harm."""


Batch = Callable[[int], Timed]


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
    room: int = 10**9

    @property
    def size(self) -> int:
        if self.rounds is not None:
            affordable = round(BATCH_SECONDS / self.cost) if self.cost else 1
            return max(1, min(affordable, self.rounds // (2 * MIN_BATCHES)))
        return max(1, min(round(BATCH_SECONDS / max(self.cost, 1e-9)), self.room // 16))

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


def _is_precise(base: Sequence[float], head: Sequence[float], limit: float) -> bool:
    """A large change needs less precision. The rule favours neither side."""
    totals = sum(base), sum(head)
    change = 1 - min(totals) / (max(totals) or 1.0)
    return _error(base, head) < max(limit / 3, (change - limit) / 4)


def _has_stall(times: Sequence[float], pace: Pace, limit: float) -> bool:
    """Whether the slowest batch alone would put a long pair past twice the limit."""
    usual = statistics.median_low(times)
    return max(times) - usual > 2 * limit * pace.long_batches * usual


def _is_enough(base: list[Timed], head: list[Timed], pace: Pace, plan: Plan) -> bool:
    count = len(base)
    spent = pace.size * sum(one.cost for one in (*base, *head))
    if not pace.has_room(count + 1) or min(base[-1].room, head[-1].room) < pace.size:
        return True
    if plan.long and count < pace.long_batches and spent < 2 * MAX_LONG_SECONDS:
        return False
    if count % 2:
        return spent > 4 * plan.seconds * count
    precise = count >= MIN_BATCHES and _is_precise(_seconds(base), _seconds(head), plan.limit)
    return precise or spent >= plan.seconds


def _seconds(batches: Sequence[Timed]) -> list[float]:
    return [one.seconds for one in batches]


def _run_on(side: Batch, done: list[Timed], count: int, pace: Pace) -> list[Timed]:
    seen = list(done)
    while len(seen) < count and pace.has_room(len(seen) + 1):
        if seen and seen[-1].room < pace.size:
            break
        seen.append(side(pace.size))
    return seen


def alternate(base: Batch, head: Batch, pace: Pace, plan: Plan, rng: random.Random) -> Sample:
    sides = (base, head)
    order = [0, 1]
    rng.shuffle(order)
    if pace.rounds is None and pace.cost < 3 * BATCH_SECONDS:
        # Both sides warmed up at once, then slept for unequal times. This batch is not counted.
        pace = replace(pace, cost=max(sides[side](pace.size).cost for side in order))
    done: tuple[list[Timed], list[Timed]] = ([], [])
    while not done[0] or not _is_enough(*done, pace, plan):
        if len(done[0]) % 2:
            order.reverse()
        else:
            rng.shuffle(order)
        for side in order:
            done[side].append(sides[side](pace.size))
    seen, usual = done[1], min(one.cost for one in done[1])
    if plan.watch and pace.long_batches * pace.size * usual <= MAX_LONG_SECONDS:
        seen = _run_on(head, seen, pace.long_batches, pace)
    return _sample(_seconds(done[0]), _seconds(done[1]), _seconds(seen), pace, plan)


def solo(side: Batch, pace: Pace, plan: Plan) -> list[float]:
    """One side's batches, for when the other cannot be alive."""
    count = max(pace.long_batches, round(plan.seconds / 2 / max(pace.cost * pace.size, 1e-9)))
    count = min(count, max(1, int(MAX_LONG_SECONDS / max(pace.cost * pace.size, 1e-9))))
    return _seconds(_run_on(side, [], count, pace))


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
