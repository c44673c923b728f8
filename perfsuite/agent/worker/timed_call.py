"""The call that a test passed to `benchmark`, run in batches."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from time import perf_counter, process_time, thread_time
from typing import Any

from ..protocol import Timed
from ..runtime import device, gauges, system
from ..runtime.warmup import warm_up
from . import clock, lazy_results
from .event_loops import EventLoop

WARM_SECONDS = 0.005
SLOWEST_REPEATED, SLOWEST_RESUMED = 5.0, 0.05
# What the gate adds to a first call, each on the high side.
TRACED_CALL_SECONDS, CONTENTION = 1e-6, 3.0


class TimedCall:
    rounds: int | None = None
    """How many more calls the test allows; None for any number."""
    times_first_call = False
    """Whether plain pytest would."""

    def __init__(
        self, target: Any, args: Any, kwargs: Any, timer: Callable[[], float], disable_gc: bool
    ) -> None:
        self.target, self.args, self.kwargs = target, args, kwargs
        self.timer, self.disable_gc = timer, disable_gc
        self.slowdown = 0.0
        self.result: Any = None
        self.times: list[float] = []
        self.calls = 0
        self.first = 0.0
        self.lazy = ""
        self.on_first_result: Callable[[Any], None] = lambda result: None
        self.cost = 0.0
        """What a call takes on the test's timer or on the wall, whichever is more."""
        self.last_mean, self.wall = 0.0, 1.0
        """What a call of the last batch took on the test's timer, and on the wall."""
        self.times_device = True
        """Whether the wait for a device is inside the clock."""
        self.warm = 0.0
        self.effort = 1.0
        """Less for a benchmark that plain pytest would give only a moment."""
        self._cold = Timed(0, 0)
        self.early: list[Timed] = []
        """The batches of the warm-up whose calls plain pytest would have timed."""
        self.room = 10**9
        """How many calls fit before a leak could do harm, at the pace seen in warm-up."""
        self._around: Callable[[], AbstractContextManager[Any]] = nullcontext
        self._loop: EventLoop | None = None
        self._used, self._last_calls = clock.Usage(), 1
        self._waited_for_device, self._device_wait = False, 0.0
        self._cpu_at_first = process_time(), thread_time()

    @property
    def can_repeat(self) -> bool:
        return self.rounds is None or self.rounds > 0

    @property
    def awaited(self) -> bool:
        """Whether its times include a wait that pytest-benchmark alone would leave out."""
        return self._loop is not None or self._waited_for_device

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

    def _plain(self, calls: int, args: Any, kwargs: Any, wait: Any) -> float:
        target, timer, loop = self.target, self.timer, range(calls - 1)
        start = timer()
        self.result = None  # Plain pytest times the freeing of each result.
        for _ in loop:
            target(*args, **kwargs)
        self.result = target(*args, **kwargs)
        end = returned = timer()
        if wait:
            wait()
            end = timer()
        self._device_wait += end - returned
        return end - start

    async def _awaiting(self, target: Any, calls: int, args: Any, kwargs: Any, wait: Any) -> float:
        timer, loop = self.timer, range(calls - 1)
        start = timer()
        self.result = None
        for _ in loop:
            await target(*args, **kwargs)
        self.result = await target(*args, **kwargs)
        if wait:
            wait()
        return timer() - start

    def _first(self, args: Any, kwargs: Any) -> float:
        """It may start the device, and it shows whether there is something to await."""
        seconds = self._plain(1, args, kwargs, device.sync)
        if lazy_results.needs_awaiting(self.result):
            self._loop, pending = EventLoop(), self.result
            seconds += self._loop.run(self._awaiting(lambda: pending, 1, (), {}, device.sync))
        self.first, self.calls = seconds, 1
        self.lazy = lazy_results.describe(self.result)
        return seconds

    def _clocked(self, calls: int, args: Any, kwargs: Any, wait: Any) -> float:
        seconds = 0.0
        if not self.calls:
            seconds, calls = self._first(args, kwargs), calls - 1
        if calls and self._loop:
            seconds += self._loop.run(self._awaiting(self.target, calls, args, kwargs, wait))
        elif calls:
            seconds += self._plain(calls, args, kwargs, wait)
        self.calls += calls
        if self.slowdown:
            start, extra = self.timer(), 0.0
            while extra < seconds * self.slowdown:
                extra = self.timer() - start
            seconds += extra
        return seconds

    def _timed(self, calls: int, args: Any, kwargs: Any) -> float:
        wait = device.waiter()
        self._waited_for_device |= wait is not None
        if wait:
            wait()
        is_first, collecting = not self.calls, gc.isenabled()
        try:
            with self._around():
                if self.disable_gc:
                    gc.disable()
                before = clock.usage()
                seconds = self._clocked(calls, args, kwargs, wait if self.times_device else None)
                self._used = clock.usage().since(before)
        finally:
            if collecting:
                gc.enable()
        if is_first:
            self.on_first_result(self.result)
        return seconds

    def _report(self, seconds: float, used: clock.Usage, calls: int) -> Timed:
        cpu = used.cpu / calls if clock.is_accounted(self.timer) else None
        device_wait, self._device_wait = self._device_wait / calls, 0.0
        timed = Timed(seconds, self.cost, self.room, cpu, used.waits > 0, calls, device_wait)
        share = min(1.0, used.kernel / used.cpu) if used.cpu and self.timer is perf_counter else 0.0
        return replace(timed, faults=used.faults / calls, kernel_share=share)

    def batch(self, calls: int) -> Timed:
        start = perf_counter()
        seconds = self._timed(calls, self.args, self.kwargs) / calls
        self.last_mean, self.wall = seconds, max(perf_counter() - start, 1e-9) / calls
        self.cost = max(seconds, self.wall)
        self.times.append(seconds)
        self._last_calls = calls
        return self._report(seconds, self._used, calls)

    def turn(self, calls: int, wake_up: float) -> Timed:
        """A batch after a pause. Its first call is left out, unless it takes over `wake_up`."""
        if not wake_up or calls < 2:
            return self.batch(calls)
        first, rest = self.batch(1), self.batch(calls - 1)
        if first.seconds <= wake_up:
            del self.times[-2]
            return replace(rest, calls=calls)
        seconds = (first.seconds + rest.seconds * rest.calls) / calls
        return replace(rest, seconds=seconds, cost=max(seconds, rest.cost), cpu=None, calls=calls)

    @property
    def uses_threads(self) -> bool:
        """Whether other threads have done a tenth of the work since the test came to its call."""
        whole, own = process_time() - self._cpu_at_first[0], thread_time() - self._cpu_at_first[1]
        return self.timer is perf_counter and own < 0.9 * whole

    @property
    def waits_on_background(self) -> bool:
        """Whether the call mostly waits, for something whose clock runs on between calls."""
        idle = self._used.cpu < self.cost * self._last_calls / 2 and self._used.waits > 0
        others = threading.active_count() > 1 or system.has_children() or device.runtime_started()
        return self.timer is perf_counter and idle and others

    def lead_in(self, seconds: float) -> None:
        """Use up what the background gained while this side was suspended."""
        end = perf_counter() + seconds
        with self.untimed():
            while self.rounds is None and perf_counter() < end:
                self.batch(1)

    def warm_up(self, seconds: float, *, tracing_is_timed: bool) -> None:
        """Until tracing stops, and a batch lasts `seconds`. `perf` keeps tracing out of times."""
        batches: list[Timed] = []

        def batch(calls: int = 1) -> float:
            batches.append(self.batch(calls))
            return batches[-1].seconds

        warm_up(batch)
        untimed = 1 if tracing_is_timed else len(batches) + 1
        if self.calls == 1 and self.cost < SLOWEST_REPEATED:
            batch()  # The first call may have filled a cache.
        calls, room, before = 1, gauges.Room(), self.calls
        while self.cost * calls < seconds * self.effort and calls < min(10**6, self.room // 32):
            calls *= 4
            batch(calls)
            self.room = room.calls_left(self.calls - before)
        self.warm, self.early = batches[-1].seconds, batches[untimed:]
        self._cold = batches[0]
        del self.times[:-1]

    def resume(self, cost: float) -> None:
        """Go on from pytest-benchmark's own loop. A short batch shows whether the call waits."""
        self.cost = self.wall = self.warm = max(cost, 1e-9)
        if cost < SLOWEST_RESUMED:
            self.batch(max(1, min(int(WARM_SECONDS * self.effort / self.cost), self.room // 32)))

    def least_first_call(self, traced_calls: int) -> float:
        """A lower bound on the first call without the tracer and the other side."""
        cold = self._cold
        added = traced_calls * TRACED_CALL_SECONDS
        return (min(cold.seconds, cold.cpu or cold.seconds) - added) / CONTENTION

    def run_on(self, calls: int) -> None:
        """Until so many calls have followed the first, or a leak could do harm."""
        room, before = gauges.Room(), self.calls
        while self.rounds is None and self.calls <= calls:
            fit = min(self.room // 16, room.calls_left(self.calls - before), self.calls)
            if fit < 1:
                return
            self.batch(min(fit, calls + 1 - self.calls))

    def finish(self, *, all_rounds: bool) -> None:
        """Leave as `result` what the test expects: from a coroutine function, a coroutine."""
        self.close()
        if self._loop:
            self.result = lazy_results.returning(self.result)

    def close(self) -> None:
        if self._loop:
            self._loop.close()


class PedanticCall(TimedCall):
    """`benchmark.pedantic`, whose counts stand: its target may not bear one call more."""

    LONGEST_REMAINDER = 1.0

    def __init__(
        self,
        *call: Any,
        setup: Any = None,
        teardown: Any = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> None:
        super().__init__(*call)
        counts = ((rounds, 1), (iterations, 1), (warmup_rounds, 0))
        if not all(isinstance(count, int) and count >= least for count, least in counts):
            raise ValueError("pedantic needs whole, positive rounds and iterations")
        if iterations > 1 and setup:
            raise ValueError("pedantic cannot have both a setup function and several iterations")
        self.setup, self.teardown, self.iterations = setup, teardown, iterations
        # Left in, tracing in the first round would dilute a slowdown in all the others.
        self.warmup_rounds = warmup_rounds or int(rounds >= 3)
        self.rounds = rounds + warmup_rounds - self.warmup_rounds
        self.times_first_call, self.plain_rounds = not warmup_rounds, rounds

    def _round(self, iterations: int) -> float:
        args, kwargs = self.args, self.kwargs
        if self.setup and (made := self.setup()):
            if args or kwargs:
                raise TypeError("pedantic got arguments both directly and from its setup function")
            args, kwargs = made
        if iterations == 1:
            self.result = None  # Here plain pytest frees it after the clock has stopped.
        seconds = self._timed(iterations, args, kwargs) / iterations
        if self.teardown:
            self.teardown(*args, **kwargs)
        return seconds

    def batch(self, calls: int) -> Timed:
        start = perf_counter()
        if not calls:
            return Timed(0, self.cost)
        times, usages = zip(*((self._round(self.iterations), self._used) for _ in range(calls)))
        self.times += times
        self.rounds = (self.rounds or 0) - calls
        self.last_mean, self.wall = sum(times) / calls, max(perf_counter() - start, 1e-9) / calls
        self.cost = max(sum(times) * self.iterations / calls, self.wall)
        self._last_calls = 1
        used = clock.Usage(*map(sum, zip(*usages)))
        return replace(self._report(sum(times) / calls, used, calls * self.iterations), calls=calls)

    def warm_up(self, seconds: float, *, tracing_is_timed: bool) -> None:
        rounds = self.rounds
        batches = [self.batch(1) for _ in range(self.warmup_rounds)]
        self.rounds = rounds
        if self.times_first_call:
            self.early = batches
        else:
            self.times.clear()

    def finish(self, *, all_rounds: bool) -> None:
        left = self.rounds or 0
        if left > 0 and (all_rounds or not self.times or left * self.cost < self.LONGEST_REMAINDER):
            self.batch(left)
        if self.iterations > 1:
            # pytest-benchmark makes one more call for the result, and tests count on it.
            self._round(1)
        super().finish(all_rounds=all_rounds)
