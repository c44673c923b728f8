"""Measures pairs in real processes: a `PairRequest` in, a `PairResult` out."""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from perfsuite.gate import batching, shared_imports
from perfsuite.gate.batching import Pace
from perfsuite.gate.output_files import OutputFiles
from perfsuite.gate.processes.side import EndedError, Side
from perfsuite.judge.pairs import Arm, ArmResult, Conditions, PairRequest, PairResult
from perfsuite.worker import protocol

MAX_SOAK_SECONDS = 40.0


@dataclass(frozen=True)
class _Turn:
    """An arm, the process that runs it, and the test that will follow there."""

    side: Side
    arm: Arm
    following: str | None = None
    slowdown: float = 0.0


def _is_alone(conditions: Conditions) -> bool:
    return bool(conditions.after) or conditions.after_all


def _run_earlier_tests(turns: Sequence[_Turn], conditions: Conditions) -> None:
    """One side after the other, because nothing says that they can run at once."""
    for turn in turns if _is_alone(conditions) else ():
        side, test = turn.side, turn.arm.test
        earlier = side.order[: side.order.index(test)] if test in side.order else []
        tests = [one for one in earlier if conditions.after_all or one in conditions.after]
        for one, following in zip(tests, [*tests[1:], test], strict=False):
            side.run(protocol.Run(one, following))


class PairRunner:
    """Base's arms run on one side and head's on the other. Both may be made from one checkout."""

    def __init__(self, base: Side, head: Side, *, one_at_a_time: bool, may_share: bool) -> None:
        """With `one_at_a_time`, even the sides' sessions cannot be alive together."""
        self.sides = self.base, self.head = base, head
        self.start_cost = 0.0
        self._one_at_a_time, self._may_share = one_at_a_time, may_share
        self._generation, self._rounds = 0, 0
        self._outputs = OutputFiles()
        self._rng = random.Random()
        self._reseed()

    @property
    def _forks(self) -> bool:
        return self.base.forks and self.head.forks

    def _reseed(self) -> None:
        self.base.seed = self.head.seed = self._rng.randrange(1, 2**32)

    def _end_runners(self) -> None:
        for side in self.sides:
            side.end_runner()

    def _renew(self, generation: int, *, share: bool) -> None:
        """The round gets new runners, and new interpreters if its generation is new."""
        self._end_runners()
        shared = any(side.shares_imports for side in self.sides)
        if generation != self._generation or (shared and not share):
            self.stop()
        started = time.monotonic()
        if all(side.state == "stopped" for side in self.sides):
            self._reseed()
            # The first round imports as pytest does, for the later ones to be checked against.
            wanted = share and self._may_share and self._rounds
            if wanted and (imports := shared_imports.common(self.base, self.head)):
                self._may_share = not self.base.start_with(self.head, imports)
            self._start()
            self.start_cost = time.monotonic() - started
        self._generation, self._rounds = generation, self._rounds + 1

    def _start(self) -> None:
        """Both import at once, and neither is timed until the other has finished."""
        if self._one_at_a_time and not self._forks:
            return
        for side in self._rng.sample(self.sides, 2):
            side.start()
            side.preload()
        for side in self.sides:
            side.settle()

    def stop(self) -> None:
        for side in self.sides:
            side.stop()

    def measure(self, requests: Sequence[PairRequest]) -> Iterator[tuple[PairRequest, PairResult]]:
        share = all(request.conditions.shared_imports for request in requests)
        self._renew(requests[0].generation, share=share)
        together = [request for request in requests if not request.conditions.exclusive]
        for request, following in zip(together, [*together[1:], None], strict=False):
            # A verdict that can fail the run owes nothing to the benchmarks measured before it.
            alone = (request.fresh and self._forks) or _is_alone(request.conditions)
            yield request, self._together(request, None if alone else following, alone=alone)
        apart = [request for request in requests if request.conditions.exclusive]
        in_one_runner = not self._forks and not any(_is_alone(one.conditions) for one in apart)
        for group in [apart] if apart and in_one_runner else [[request] for request in apart]:
            yield from zip(group, self._apart(group), strict=True)

    def _turns(self, request: PairRequest, following: PairRequest | None = None) -> list[_Turn]:
        slowdown = request.timing.slowdown if request.timing else 0.0
        return [
            _Turn(self.base, request.base, following.base.test if following else None),
            _Turn(self.head, request.head, following.head.test if following else None, slowdown),
        ]

    def _ready(self, turns: Sequence[_Turn], request: PairRequest) -> Pace | None:
        """Bring the arms to their benchmark call: at once, unless first calls are judged."""
        ready, shuffled = {}, self._rng.sample(turns, len(turns))
        _run_earlier_tests(shuffled, request.conditions)
        for group in [[turn] for turn in shuffled] if request.first_calls_apart else [shuffled]:
            for turn in group:
                command = protocol.Run(
                    turn.arm.test,
                    turn.following,
                    pause=True,
                    all_rounds=request.conditions.exclusive,
                    output=request.output_tolerance is not None,
                    steady_allocator=request.conditions.steady_allocator,
                    slowdown=turn.slowdown,
                )
                turn.side.begin(command)
            for turn in group:
                with suppress(EndedError):
                    ready[turn] = turn.side.answer(protocol.Ready)
        if len(ready) < len(turns):
            return None
        pace = Pace.of(arms := [ready[turn] for turn in turns])
        return pace.evened(arms) if len({turn.arm.test for turn in turns}) > 1 else pace

    def _batch(self, side: Side, pace: Pace, processor: int) -> batching.Batch:
        scale = pace.scales[self.sides.index(side)]

        def run(calls: int) -> protocol.Timed:
            side.tell(protocol.Batch(calls * scale, processor, pace.lead_in))
            timed = side.answer(protocol.Timed)
            return replace(timed, cost=timed.cost * scale, room=timed.room // scale)

        return run

    def _probe(
        self, sides: Sequence[Side], request: PairRequest
    ) -> Mapping[Side, protocol.Readings]:
        """All at once, since nothing is timed."""
        readings = {}
        for side in sides:
            soak = min(MAX_SOAK_SECONDS, side.launch.timeout / 3) if request.soak else 0
            side.tell(protocol.Probe(request.probes, request.leak_floor, soak))
        for side in sides:
            with suppress(EndedError):
                readings[side] = side.answer(protocol.Probed).readings
        return readings

    def _finish(self, sides: Sequence[Side]) -> list[protocol.Done]:
        for side in sides:
            side.tell(protocol.Finish())
        ended = [side.done() for side in sides]
        for side in sides:
            side.describe()
        return ended

    def _result(
        self,
        request: PairRequest,
        arms: Sequence[ArmResult],
        batches: batching.Batches | None,
        *,
        shared: bool,
        seconds: float,
    ) -> PairResult:
        base, head = arms
        sample = None
        if batches:
            sample = replace(batches.sample, fresh=request.fresh, generation=request.generation)
            base, head = (
                replace(base, page_faults=batches.base_faults),
                replace(head, page_faults=batches.head_faults, fastest=batches.heads_fastest),
            )
        output = None
        if request.output_tolerance is not None and base.call.output and head.call.output:
            output = self._outputs.compare(
                request.base, base.call.output, head.call.output, request.output_tolerance
            )
        return PairResult(base, head, sample, output, shared, seconds)

    def _together(
        self, request: PairRequest, following: PairRequest | None, *, alone: bool
    ) -> PairResult:
        tuned = any(side.allocator_is_tuned for side in self.sides)
        if alone or (tuned and request.timing and not request.conditions.steady_allocator):
            self._end_runners()
        self._start()
        started, shared = time.monotonic(), self.head.shares_imports
        batches: batching.Batches | None = None
        readings: Mapping[Side, protocol.Readings] = {}
        if pace := self._ready(self._turns(request, following), request):
            timing, probes = batching.plan(request, pace)
            with suppress(EndedError):
                if timing:
                    processor = self._rng.randrange(2**16)
                    base, head = (self._batch(side, pace, processor) for side in self.sides)
                    batches = batching.alternate(base, head, pace, timing, self._rng)
                readings = self._probe(self.sides, request) if probes else {}
        arms = [
            ArmResult(done.outcome, done.call or protocol.Call(), readings.get(side))
            for side, done in zip(self.sides, self._finish(self.sides), strict=True)
        ]
        if alone:
            self._end_runners()
        return self._result(
            request, arms, batches, shared=shared, seconds=time.monotonic() - started
        )

    def _solo(
        self, turn: _Turn, request: PairRequest, processor: int
    ) -> tuple[ArmResult, list[protocol.Timed], int]:
        side, timed, calls, readings = turn.side, [], 0, None
        if pace := self._ready([turn], request):
            timing, probes = batching.plan(request, pace)
            with suppress(EndedError):
                if timing:
                    timed = batching.solo(self._batch(side, pace, processor), pace, timing)
                    calls = len(timed) * pace.size
                readings = self._probe([side], request).get(side) if probes else None
        (done,) = self._finish([side])
        return ArmResult(done.outcome, done.call or protocol.Call(), readings), timed, calls

    def _apart(self, requests: Sequence[PairRequest]) -> Iterator[PairResult]:
        """A pair of each, with only one side's fixtures alive at a time."""
        self._end_runners()
        self._start()
        started, shared, processor = (
            time.monotonic(),
            self.head.shares_imports,
            self._rng.randrange(2**16),
        )
        turns = [self._turns(*two) for two in zip(requests, [*requests[1:], None], strict=True)]
        solos = {}
        for index in self._rng.sample((0, 1), 2):
            solos[index] = [
                self._solo(two[index], r, processor) for two, r in zip(turns, requests, strict=True)
            ]
            self.sides[index].end_runner()
        seconds = (time.monotonic() - started) / len(requests)
        for request, base, head in zip(requests, solos[0], solos[1], strict=True):
            batches = batching.joined(base[1], head[1], head[2]) if base[1] and head[1] else None
            yield self._result(request, (base[0], head[0]), batches, shared=shared, seconds=seconds)

    def visit(self, request: PairRequest, action: Callable[[Sequence[Side], Pace], None]) -> None:
        """Let `action` work on the arms at their benchmark call. No verdict depends on it."""
        self._renew(self._generation, share=request.conditions.shared_imports)
        self._start()
        turns = self._turns(request)
        for group in [[turn] for turn in turns] if request.conditions.exclusive else [turns]:
            sides = [turn.side for turn in group]
            if pace := self._ready(group, request):
                with suppress(EndedError):
                    action(sides, pace)
            self._finish(sides)
            for side in sides:
                side.end_runner()
