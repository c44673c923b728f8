"""Timing one pair: both arms run the same calls in short, alternating batches."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from perfsuite.judge.pairs import PairRequest, Timing
from perfsuite.results.gate_result import Sample
from perfsuite.worker.protocol import Ready, Timed

BATCH_SECONDS = 0.01
BACKGROUND_BATCH_SECONDS, LEAD_IN_SECONDS = 0.2, 0.03
MIN_BATCHES = 4
LONG_CALLS = 20
LONG_SECONDS = 0.25
MAX_LONG_SECONDS = 5.0
"""Calls too slow for LONG_CALLS of them to fit in this are not watched for stalls."""

Batch = Callable[[int], Timed]


@dataclass(frozen=True)
class Pace:
    """How large the batches are."""

    cost: float
    rounds: int | None = None
    """How many calls a pedantic test allows."""
    room: int = 10**9
    waits_on_background: bool = False
    """A sleep or a read goes on while its process is suspended, so short batches would miss it."""

    scales: tuple[int, ...] = (1, 1)
    """By arm, how many calls it makes for each of the slower arm's."""

    @classmethod
    def of(cls, arms: Sequence[Ready]) -> "Pace":
        return cls(
            max(arm.cost for arm in arms),
            min((arm.rounds for arm in arms if arm.rounds is not None), default=None),
            min(arm.room for arm in arms),
            any(arm.waits_on_background for arm in arms),
        )

    def evened(self, arms: Sequence[Ready]) -> "Pace":
        """For different tests. A batch of one fast call would mostly time a cold cache."""
        if self.rounds is not None:
            return self
        wanted = (min(self.cost, BATCH_SECONDS) / max(arm.cost, 1e-9) for arm in arms)
        return replace(self, scales=tuple(max(1, min(int(n), self.room // 16)) for n in wanted))

    @property
    def lead_in(self) -> float:
        return LEAD_IN_SECONDS if self.waits_on_background else 0.0

    @property
    def size(self) -> int:
        seconds = BACKGROUND_BATCH_SECONDS if self.waits_on_background else BATCH_SECONDS
        if self.rounds is None:
            return max(1, min(round(seconds / max(self.cost, 1e-9)), self.room // 16))
        if self.waits_on_background:
            return self.rounds
        affordable = round(seconds / self.cost) if self.cost else 1
        return max(1, min(affordable, self.rounds // (2 * MIN_BATCHES)))

    @property
    def long_batches(self) -> int:
        calls = max(LONG_CALLS, LONG_SECONDS / max(self.cost, 1e-9))
        return math.ceil(min(calls, self.rounds or calls) / self.size)

    def has_room(self, batches: int) -> bool:
        return self.rounds is None or batches * self.size <= self.rounds


@dataclass(frozen=True)
class Batches:
    sample: Sample
    base_faults: float
    head_faults: float
    heads_fastest: float


def plan(request: PairRequest, pace: Pace) -> tuple[Timing | None, bool]:
    """How to time the pair, if at all, and whether to probe it."""
    if pace.rounds is None or not (request.timing and request.probes):
        return request.timing, bool(request.probes)
    return (None, True) if request.prefer_probes else (request.timing, False)


def _seconds(batches: Sequence[Timed]) -> list[float]:
    """A thread that never waited lost time only to other programs, so processor time stands in."""
    return [
        one.seconds if one.waited or one.cpu is None else min(one.seconds, one.cpu)
        for one in batches
    ]


def _error(base: Sequence[float], head: Sequence[float]) -> float:
    """The standard error of the ratio of totals."""
    base_mean, head_mean = (statistics.fmean(side) or 1.0 for side in (base, head))
    gaps = [h / head_mean - b / base_mean for b, h in zip(base, head, strict=True)]
    return math.sqrt(sum(gap * gap for gap in gaps) / (len(gaps) - 1) / len(gaps))


def _is_precise(base: Sequence[float], head: Sequence[float], timing: Timing) -> bool:
    """A large change needs less precision. The rule favours neither side."""
    totals = sum(base), sum(head)
    change = 1 - min(totals) / (max(totals) or 1.0)
    return _error(base, head) < max(timing.precision, (change - timing.limit) / 4)


def _has_stall(times: Sequence[float], pace: Pace, limit: float) -> bool:
    """Whether the slowest batch alone would put a long pair past twice the limit."""
    usual = statistics.median_low(times)
    return max(times) - usual > 2 * limit * pace.long_batches * usual


def _is_enough(base: list[Timed], head: list[Timed], pace: Pace, timing: Timing) -> bool:
    count = len(base)
    spent = pace.size * sum(one.cost for one in (*base, *head))
    if not pace.has_room(count + 1) or min(base[-1].room, head[-1].room) < pace.size:
        return True
    if timing.long and count < pace.long_batches and spent < 2 * MAX_LONG_SECONDS:
        return False
    if count % 2:
        return spent > 4 * timing.seconds * count
    precise = count >= MIN_BATCHES and _is_precise(_seconds(base), _seconds(head), timing)
    return precise or spent >= timing.seconds


def _run_on(side: Batch, done: list[Timed], count: int, pace: Pace) -> list[Timed]:
    seen = list(done)
    while len(seen) < count and pace.has_room(len(seen) + 1):
        if seen and seen[-1].room < pace.size:
            break
        seen.append(side(pace.size))
    return seen


def _cpu_ratio(base: Sequence[Timed], head: Sequence[Timed]) -> float | None:
    """The mean of the middle half of the batches' ratios, which other programs hardly disturb."""
    if not all(one.cpu for one in (*base, *head)):
        return None
    logs = sorted(math.log((h.cpu or 1) / (b.cpu or 1)) for b, h in zip(base, head, strict=True))
    quarter = len(logs) // 4
    return math.exp(statistics.fmean(logs[quarter : len(logs) - quarter]))


def _faults(batches: Sequence[Timed]) -> float:
    """The median, because a forked process faults once on each page that it first writes to."""
    return statistics.median_low(one.page_faults for one in batches)


def alternate(base: Batch, head: Batch, pace: Pace, timing: Timing, rng: random.Random) -> Batches:
    sides = (base, head)
    order = [0, 1]
    rng.shuffle(order)
    if pace.rounds is None and pace.cost < 3 * BATCH_SECONDS:
        # Both sides warmed up at once, then slept for unequal times. This batch is not counted.
        pace = replace(pace, cost=max(sides[side](pace.size).cost for side in order))
    done: tuple[list[Timed], list[Timed]] = ([], [])
    while not done[0] or not _is_enough(*done, pace, timing):
        if len(done[0]) % 2:
            order.reverse()
        else:
            rng.shuffle(order)
        for side in order:
            done[side].append(sides[side](pace.size))
    seen, usual = done[1], min(one.cost for one in done[1])
    if timing.watch and pace.long_batches * pace.size * usual <= MAX_LONG_SECONDS:
        seen = _run_on(head, seen, pace.long_batches, pace)
    before, after = map(_seconds, done)
    sample = Sample(
        statistics.fmean(before),
        statistics.fmean(after),
        calls=len(after) * pace.size,
        long=timing.long or len(after) >= pace.long_batches,
        stall=_has_stall(_seconds(seen), pace, timing.limit),
        error=_error(before, after) if len(after) > 1 else None,
        cpu_ratio=_cpu_ratio(*done),
    )
    return Batches(sample, _faults(done[0]), _faults(done[1]), min(_seconds(seen)))


def solo(side: Batch, pace: Pace, timing: Timing) -> list[Timed]:
    """One arm's batches, for when the other cannot be alive."""
    each = max(pace.cost * pace.size, 1e-9)
    count = max(pace.long_batches, round(timing.seconds / 2 / each))
    return _run_on(side, [], min(count, max(1, int(MAX_LONG_SECONDS / each))), pace)


def joined(base: Sequence[Timed], head: Sequence[Timed], calls: int) -> Batches:
    """The pair that two solo runs make."""
    before, after = (statistics.fmean(_seconds(batches)) for batches in (base, head))
    return Batches(
        Sample(before, after, calls=calls, long=True),
        _faults(base),
        _faults(head),
        min(_seconds(head)),
    )
