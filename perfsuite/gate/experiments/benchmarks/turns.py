"""Timing one pair: both sides make the same calls in short, alternating batches."""

import itertools
import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from perfsuite.agent.protocol import Ready, Timed
from perfsuite.common import thresholds
from perfsuite.gate import phases
from perfsuite.gate.judge.series import is_huge
from perfsuite.gate.results.gate_result import Sample

FEWEST_TURNS = 4
"""Fewer cannot show a pair's own error."""

ERRORS_IN_BOUND = 5
"""A smaller error is lost in the spread between interpreters, which more turns cannot show."""
Batch = Callable[[int, float, float], Timed]
"""It times so many calls on one side, with the `lead_in` and `wake_up` of `protocol.Batch`."""


@dataclass(frozen=True)
class Timing:
    bound: float
    """The log ratio that a pass rules out."""
    as_plain: bool = False
    """Each side makes as many calls as plain pytest would, to meet its stalls and fill caches."""
    is_decisive: Callable[[Sample], bool] = lambda sample: False
    """Whether the rule would decide on this sample."""


@dataclass
class Calls:
    """One side's batches."""

    plain_count: int
    turns: list[Timed] = field(default_factory=list)
    every: list[Timed] = field(default_factory=list)
    """These include the calls before and after the turns that plain pytest would have timed."""

    is_alone: bool = False
    """Whether it took no turns with the other side."""
    was_timed_before: bool = False
    """Whether pytest-benchmark made its calls first, while base was idle."""

    @property
    def owed(self) -> int:
        return self.plain_count - _count(self.every)

    def __str__(self) -> str:
        timed = f"{_count(self.turns)} calls of {mean(self.turns):.3g} s in turns"
        plain = (
            f"{self.plain_count} of {mean(self.as_plain()):.3g} s" if self.plain_count else "none"
        )
        return f"{timed} and {plain} as plain pytest, busy {self.busy_meanwhile:.2f}"

    @property
    def busy_meanwhile(self) -> float:
        return statistics.median(batch.busy_meanwhile for batch in self.turns)

    def as_plain(self) -> list[Timed]:
        made = itertools.accumulate((batch.calls for batch in self.every), initial=0)
        return [batch for batch, n in zip(self.every, made, strict=False) if n < self.plain_count]


def common_count(counts: Sequence[int]) -> int | None:
    """Counts of calls that differ by noise alone are made equal, so that both leave one state."""
    return max(counts) if max(counts) < (1 + thresholds.PROMISE) * min(counts) else None


def _count(batches: Sequence[Timed]) -> int:
    return sum(batch.calls for batch in batches)


def _seconds(batch: Timed) -> float:
    """A thread that never waited lost time only to other programs, so processor time stands in."""
    return batch.seconds if batch.waited or batch.cpu is None else min(batch.seconds, batch.cpu)


def _without_wait(batch: Timed) -> float:
    """pytest-benchmark does not wait for a device."""
    return min(_seconds(batch), batch.seconds - batch.device_wait)


def mean(batches: Sequence[Timed], seconds: Callable[[Timed], float] = _seconds) -> float:
    return statistics.fmean(map(seconds, batches), [batch.calls for batch in batches])


def _log_ratio(sample: Sample) -> float:
    return math.log(sample.head / sample.base) if sample.base > 0 and sample.head > 0 else 0.0


def _standard_error(values: Sequence[float]) -> float:
    return math.sqrt(sum(value * value for value in values) / (len(values) - 1) / len(values))


def _of_turns(sides: Sequence[Calls], seconds: Callable[[Timed], float]) -> Sample:
    means, error = [mean(side.turns, seconds) for side in sides], None
    base, head = (
        [seconds(batch) / (usual or 1) - bool(usual) for batch in side.turns]
        for side, usual in zip(sides, means, strict=True)
    )
    if min(len(base), len(head)) > 1 and not sides[0].is_alone:
        error = _standard_error([after - before for before, after in zip(base, head, strict=True)])
    elif min(len(base), len(head)) > 1:
        # The first pair must keep the promise, and the machine may have drifted meanwhile.
        drift = thresholds.SINGLE_CALL_ERROR if sides[1].plain_count else thresholds.WHOLE_RUN_ERROR
        error = math.hypot(*map(_standard_error, (base, head)), drift)
    return Sample(means[0], means[1], calls=_count(sides[1].turns), error=error)


def _as_plain(sides: Sequence[Calls]) -> list[Sample]:
    if not all(side.plain_count for side in sides):
        return []
    seconds = _without_wait if sides[1].was_timed_before else _seconds
    base, head = (mean(side.as_plain(), seconds) for side in sides)
    return [Sample(base, head, calls=sides[1].plain_count)]


def _with_equal_faults(sides: Sequence[Calls], found: Sample) -> Sample:
    """pytest's own heap has another history, which can spare it page faults that base pays for."""
    base, head = (mean(side.turns, lambda batch: batch.faults) for side in sides)
    spared = mean(sides[0].turns, lambda batch: batch.kernel_share) * (base - head) / max(base, 1)
    return Sample(found.base * (1 - max(0.0, spared)), found.head, calls=found.calls)


def _notably_worse(others: Sequence[Sample], found: Sample) -> list[Sample]:
    notable = max(0.0, _log_ratio(found)) + math.log1p(thresholds.NOTABLE)
    return [other for other in others if _log_ratio(other) > notable]


def sample(sides: Sequence[Calls]) -> Sample:
    """The ratio of the turns, unless the calls that plain pytest would time are clearly worse."""
    found, others = _of_turns(sides, _seconds), _as_plain(sides)
    if sides[1].was_timed_before and sides[1].is_alone:
        ratio = math.exp(_log_ratio(dispatch(sides)))
        return replace(found, head=found.base * ratio, long=True)
    if sides[1].was_timed_before:
        # These ratios are rough, so they count only where the promise may be at stake.
        others.append(_with_equal_faults(sides, found))
        least = math.log1p(thresholds.PROMISE) - thresholds.SINGLE_CALL_ERROR
        others = [other for other in others if _log_ratio(other) > least]
    worst = max(_notably_worse(others, found), key=_log_ratio, default=found)
    return replace(worst, long=sides[1].plain_count > 0)


def dispatch(sides: Sequence[Calls]) -> Sample:
    """The turns without the wait for a device, whose work can hide a slower call."""
    return _of_turns(sides, _without_wait)


def is_disturbed(base: Calls, head: Calls) -> bool:
    """Whether head worked on through base's turns, which would hide what that work costs."""
    return head.busy_meanwhile - base.busy_meanwhile > thresholds.BUSY_PROCESSORS


def has_device(sides: Sequence[Calls]) -> bool:
    return any(batch.device_wait for side in sides for batch in side.turns)


def _is_within(found: Sample, bound: float) -> bool:
    """Whether its error is small beside the bound. A large change needs less precision."""
    return (found.error or 0) < max(bound, abs(_log_ratio(found))) / ERRORS_IN_BOUND


class _Turns:
    def __init__(self, batches: Sequence[Batch], ready: Sequence[Ready], timing: Timing) -> None:
        self._batches, self._ready, self._timing = batches, ready, timing
        counts = [side.plain_calls * timing.as_plain for side in ready]
        limited = [side.rounds for side in ready if side.rounds is not None]
        common = None if limited else common_count(counts)
        self.sides = [
            Calls(common or count, [], list(side.early), len(ready) == 1, side.is_timed)
            for count, side in zip(counts, ready, strict=True)
        ]
        self._rounds, self._effort = min(limited, default=None), max(r.effort for r in ready)
        self._waits = any(side.waits_on_background for side in ready)
        self._spent = 0.0
        self._wake_up = 0.0
        """It is set once the call proves short and threaded, so that waking would dilute it."""

    def _size(self, cost: float) -> int:
        """How many calls make one batch."""
        seconds = thresholds.BATCH_SECONDS * self._effort
        seconds = thresholds.BACKGROUND_BATCH_SECONDS if self._waits else seconds
        fitting = round(seconds / cost) if cost else 1
        if self._rounds is None:
            return max(1, min(fitting, min(side.room for side in self._ready) // 16))
        return self._rounds if self._waits else max(1, min(fitting, self._rounds // FEWEST_TURNS))

    def _run(self, side: int, calls: int) -> Timed:
        # A sleep or a read goes on while its process is suspended, and so gets a lead.
        lead_in = thresholds.BACKGROUND_BATCH_SECONDS / 6 * self._waits
        batch = self._batches[side](calls, lead_in, self._wake_up)
        self.sides[side].every.append(batch)
        self._spent += calls * batch.cost
        return batch

    def _calls_of_a_turn(self, size: int, rng: random.Random) -> int:
        """Turns that leave out a call vary in size, or they could miss one call of every cycle."""
        last = [side.every[-1] for side in self.sides if side.every]
        if self._rounds is None and not self._waits and any(one.uses_threads for one in last):
            is_short = min(one.cost for one in last) < thresholds.WAKE_UP_SECONDS / 2
            self._wake_up = self._wake_up or thresholds.WAKE_UP_SECONDS * is_short
        return max(2, size) + rng.randrange(2) if self._wake_up else size

    @property
    def _is_huge(self) -> bool:
        fastest = min(batch.seconds for batch in self.sides[-1].turns)
        return is_huge(mean(self.sides[0].turns), fastest)

    def _is_precise(self) -> bool:
        if len(self.sides) == 1:
            return True
        promised = math.log1p(thresholds.PROMISE)
        if has_device(self.sides) and not _is_within(dispatch(self.sides), promised):
            return False
        found = _of_turns(self.sides, _seconds)
        return _is_within(found, self._timing.bound) or self._timing.is_decisive(found)

    def _may_break_promise(self) -> bool:
        """Later pairs could clear that doubt only after all the earlier tests."""
        if not (self._timing.as_plain and len(self.sides) == 2):
            return False
        return any(
            _log_ratio(found) + 2 * thresholds.OWN_ERROR_FACTOR * (found.error or 0)
            > math.log1p(thresholds.PROMISE)
            for found in (_of_turns(self.sides, _seconds), dispatch(self.sides))
        )

    def _must_repeat(self) -> bool:
        """If pytest-benchmark read worse than the turns do, they make as many calls as it did."""
        head = self.sides[-1]
        if not (head.was_timed_before and len(self.sides) == 2):
            return False
        is_worse = _notably_worse(_as_plain(self.sides), _of_turns(self.sides, _seconds))
        return bool(is_worse) and _count(head.turns) < head.plain_count

    def _is_enough(self, size: int) -> bool:
        turns, most = len(self.sides[0].turns), thresholds.PAIR_SECONDS
        most *= 1 + self._timing.as_plain
        if self._rounds is not None and (turns + 1) * size > self._rounds:
            return True
        if any(side.turns[-1].room < size for side in self.sides) or self._is_huge:
            return True
        if all(side.owed > 0 for side in self.sides) or self._must_repeat():
            return False
        if turns % 2:
            return self._spent > most * turns
        if self._spent >= most and self._may_break_promise():
            most = thresholds.DOUBT_SECONDS
        # Threads can share a processor for many batches in a row, so a pair has a least length.
        # With less effort, both the batches and their number shrink.
        least = thresholds.PAIR_SECONDS / 5 * self._effort**2
        is_early = turns < FEWEST_TURNS or self._spent < least
        return self._spent >= most or (not is_early and self._is_precise())

    def _run_on(self, side: int) -> None:
        """The side that owes more calls makes them alone, unless they grow far slower."""
        calls, left = self.sides[side], self._ready[side].rounds
        cost = min(batch.cost for batch in calls.turns)
        size, end = self._size(cost), self._spent + thresholds.OTHER_WORK * calls.owed * cost + 1
        left = calls.owed if left is None else left - _count(calls.turns)
        while (owed := min(calls.owed, left)) > 0 and self._spent < end:
            left -= self._run(side, min(size, owed)).calls
            if calls.every[-1].room < size:
                return

    def take(self, rng: random.Random) -> None:
        order = rng.sample(range(len(self.sides)), len(self.sides))
        size = self._size(max(side.cost for side in self._ready))
        if self._rounds is None and size > 1:
            # Both sides warmed up at once, and then slept for unequal times. This is no turn.
            size = self._size(max(self._run(side, size).cost for side in order))
        while not self.sides[0].turns or not self._is_enough(size):
            order.reverse() if len(self.sides[0].turns) % 2 else rng.shuffle(order)
            calls = self._calls_of_a_turn(size, rng)
            for side in order:
                self.sides[side].turns.append(self._run(side, calls))
        for side in () if self._is_huge else order:
            self._run_on(side)


@phases.phase("taking turns")
def take(
    batches: Sequence[Batch], ready: Sequence[Ready], timing: Timing, rng: random.Random
) -> list[Calls]:
    """Time both sides in turns, or one side by itself. A side may have made all its rounds."""
    if (head := ready[-1]).rounds == 0:
        rounds = Calls(head.plain_calls, list(head.early), list(head.early), True, True)
        return [*(take(batches[:1], ready[:1], timing, rng) if ready[1:] else ()), rounds]
    turns = _Turns(batches, ready, timing)
    turns.take(rng)
    return turns.sides
