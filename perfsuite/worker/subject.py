"""The call that a test passed to `benchmark`, run in batches."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import perf_counter
from typing import Any

from . import device, gauges
from .warmup import warm_up

WARM_SECONDS = 0.005


class Subject:
    rounds: int | None = None
    """How many more calls the test allows; None for any number."""

    def __init__(
        self, target: Any, args: Any, kwargs: Any, timer: Callable[[], float], disable_gc: bool
    ) -> None:
        self.target, self.args, self.kwargs = target, args, kwargs
        self.timer, self.disable_gc = timer, disable_gc
        self.slowdown = 0.0
        self.result: Any = None
        self.times: list[float] = []
        self.calls = 0
        self.first_call = 0.0
        self.on_first_result: Callable[[Any], None] = lambda result: None
        self.cost = 0.0
        """What a call takes on the test's timer or on the wall, whichever is more."""
        self.room = 10**9
        """How many calls fit before a leak could do harm, at the pace seen in warm-up."""
        self._around: Callable[[], AbstractContextManager[Any]] = nullcontext

    @contextmanager
    def each_batch_in(self, around: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
        """`around` encloses the calls alone, without pedantic's setup and teardown."""
        self._around = around
        try:
            yield
        finally:
            self._around = nullcontext

    @contextmanager
    def untimed(self) -> Iterator[None]:
        """Batches in here leave the test's statistics alone, unless it counts its rounds."""
        kept = len(self.times)
        yield
        if self.rounds is None:
            del self.times[kept:]

    def _clocked(self, calls: int, args: Any, kwargs: Any, wait: Any) -> float:
        target, timer, loop = self.target, self.timer, range(calls - 1)
        start = timer()
        for _ in loop:
            target(*args, **kwargs)
        self.result = target(*args, **kwargs)
        if wait:
            wait()
        seconds = timer() - start
        slowed = seconds * (1 + self.slowdown)
        while seconds < slowed:
            seconds = timer() - start
        return seconds

    def _timed(self, calls: int, args: Any, kwargs: Any) -> float:
        wait = device.waiter()
        if wait:
            wait()
        self.result = None
        collecting = gc.isenabled()
        try:
            with self._around():
                if self.disable_gc:
                    gc.disable()
                # A first call may be the one that starts the device.
                seconds = self._clocked(calls, args, kwargs, wait if self.calls else device.sync)
        finally:
            if collecting:
                gc.enable()
        if not self.calls:
            self.first_call = seconds / calls
            self.on_first_result(self.result)
        self.calls += calls
        return seconds

    def batch(self, calls: int) -> float:
        """Seconds a call."""
        start = perf_counter()
        seconds = self._timed(calls, self.args, self.kwargs) / calls
        self.cost = max(seconds, (perf_counter() - start) / calls)
        self.times.append(seconds)
        return seconds

    def warm_up(self) -> None:
        warm_up(lambda: self.batch(1))
        calls, room, before = 1, gauges.Room(), self.calls
        while self.cost * calls < WARM_SECONDS and calls < min(10**6, self.room // 32):
            calls *= 4
            self.batch(calls)
            self.room = room.calls_left(self.calls - before)
        del self.times[:-1]

    def finish(self, *, whole: bool) -> None:
        """Make the calls that the test still expects."""


class Pedantic(Subject):
    """`benchmark.pedantic`, whose counts stand: its target may not bear one call more."""

    LONGEST_REMAINDER = 1.0

    def __init__(
        self,
        *subject: Any,
        setup: Any = None,
        teardown: Any = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> None:
        super().__init__(*subject)
        counts = ((rounds, 1), (iterations, 1), (warmup_rounds, 0))
        if not all(isinstance(count, int) and count >= least for count, least in counts):
            raise ValueError("pedantic needs whole, positive rounds and iterations")
        if iterations > 1 and setup:
            raise ValueError("pedantic cannot have both a setup function and several iterations")
        self.setup, self.teardown, self.iterations = setup, teardown, iterations
        # Left in, tracing in the first round would dilute a slowdown in all the others.
        self.warmup_rounds = warmup_rounds or int(rounds >= 3)
        self.rounds = rounds + warmup_rounds - self.warmup_rounds
        self._counts_warm_up = not warmup_rounds

    def _round(self, iterations: int) -> float:
        args, kwargs = self.args, self.kwargs
        if self.setup and (made := self.setup()):
            if args or kwargs:
                raise TypeError("pedantic got arguments both directly and from its setup function")
            args, kwargs = made
        seconds = self._timed(iterations, args, kwargs) / iterations
        if self.teardown:
            self.teardown(*args, **kwargs)
        return seconds

    def batch(self, calls: int) -> float:
        start = perf_counter()
        times = [self._round(self.iterations) for _ in range(calls)]
        self.times += times
        self.rounds = (self.rounds or 0) - calls
        self.cost = max(sum(times) * self.iterations, perf_counter() - start) / calls
        return sum(times) / calls

    def warm_up(self) -> None:
        rounds = self.rounds
        for _ in range(self.warmup_rounds):
            self.batch(1)
        self.rounds = rounds
        if not self._counts_warm_up:
            self.times.clear()

    def finish(self, *, whole: bool) -> None:
        left = self.rounds or 0
        if left > 0 and (whole or not self.times or left * self.cost < self.LONGEST_REMAINDER):
            self.batch(left)
        if self.iterations > 1:
            # pytest-benchmark makes one more call for the result, and tests count on it.
            self._round(1)
