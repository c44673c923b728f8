"""Where a call's time or memory goes. Each profile is a table of places and costs a call."""

from __future__ import annotations

import cProfile
import dis
import gc
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import perf_counter, process_time, sleep
from types import CodeType
from typing import Any

from ..observations import Fact, Place, Stack
from ..observer.frames import Frames
from ..observer.stacks import StackSampler
from ..observer.watching import Context
from ..protocol import WHOLE_CALL, Profile, Profiled
from ..runtime import allocator, device, frameworks, gauges, graph_work, polling
from ..runtime.origins import is_installed
from . import timed_call
from .timed_call import TimedCall

Table = dict[str, Place]

_WORKER = tuple(str(Path(__file__).parents[1] / name) for name in ("worker", "runtime"))
_GAUGES: dict[str, Callable[[], int]] = {
    "peak_memory": gauges.peak,
    "device_memory": device.peak,
    "leak": gauges.allocated if gauges.libc("mallinfo2") else gauges.resident,
    "leak.threads": gauges.threads,
    "leak.files": gauges.files,
}
MAX_GAUGED_SECONDS = 2.0
MAX_LIBRARY_DEPTH = 100
SAMPLING_SECONDS = 0.001


def is_busy() -> bool:
    """Whether threads work while the test does nothing."""
    start = process_time()
    sleep(0.03)
    return process_time() - start > 0.003


def _increase(table: Table, name: str, place: Place, total: float, alone: float) -> None:
    row = table.get(name, place)
    table[name] = replace(row, total=row.total + total, alone=row.alone + alone)


def _folded(table: Table) -> Table:
    """A function's comprehensions and lambdas are part of it, so a new one is no new function."""
    folded: Table = {}
    for name, row in sorted(table.items(), key=lambda item: len(item[0])):
        outer = re.sub(r"(\.<(\w+comp|genexpr|lambda)>)+$", "", name)
        if known := folded.get(outer):
            alone = known.alone + row.alone
            row = replace(
                known,
                total=max(known.total, row.total, alone),
                alone=alone,
                line=min(known.line, row.line),
                end=max(known.end, row.end),
            )
        folded[outer] = row
    return folded


class Profiler:
    """Each public method but `run` is a profiler that a row of `metrics.py` can name."""

    def __init__(self, call: TimedCall, tree: str) -> None:
        self._call, self._tree = call, tree + os.sep
        self._stacks: list[Stack] = []
        self._facts: list[Fact] = []

    def _is_own(self, code: Any) -> bool:
        file = getattr(code, "co_filename", "")
        return file.startswith(self._tree) and not is_installed(file[len(self._tree) :])

    def _add(self, table: Table, code: Any, total: float, alone: float) -> None:
        """`alone` leaves out callees: for the project's functions, only the project's."""
        if isinstance(code, CodeType):
            own, file = self._is_own(code), code.co_filename
            path = (
                file[len(self._tree) :] if own else re.split(r"-packages.|python3\.\d+.", file)[-1]
            )
            path = path.replace(os.sep, "/")
            name = f"{path}:{getattr(code, 'co_qualname', code.co_name).replace('<locals>.', '')}"
            lines = [code.co_firstlineno, *(n for _, n in dis.findlinestarts(code) if n)]
            place = Place("function", 0, 0, own, path, min(lines), max(lines))
        else:
            name, place = (
                re.sub(r" at 0x\w+|^<(built-in \w+ )?|>$", "", code),
                Place("function", 0, 0),
            )
        _increase(table, name, place, total, alone)

    def _in_own_callees(self, entries: list[Any]) -> Callable[[Any], float]:
        """An entry's time in the project's other functions, also where a library calls them."""
        by_code = {entry.code: entry for entry in entries}
        shares: dict[Any, float] = {}

        def share(code: Any, depth: int) -> float:
            if self._is_own(code):
                return 1.0
            if code not in shares and code in by_code and depth < MAX_LIBRARY_DEPTH:
                shares[code] = 0.0  # For the calls that lead back here.
                entry = by_code[code]
                shares[code] = min(1.0, seconds(entry, depth + 1) / (entry.totaltime or 1.0))
            return shares.get(code, 0.0)

        def seconds(entry: Any, depth: int = 0) -> float:
            callees = (callee for callee in entry.calls or () if callee.code is not entry.code)
            return float(sum(callee.totaltime * share(callee.code, depth) for callee in callees))

        return seconds

    def functions(self, metric: str, calls: int) -> Table:
        timer = self._call.timer
        profile = cProfile.Profile() if timer is perf_counter else cProfile.Profile(timer)
        with self._call.each_batch_in(lambda: profile):
            self._call.batch(calls)
        entries: list[Any] = profile.getstats()
        least = 0.002 * max((entry.totaltime for entry in entries), default=0)
        in_own_callees, table = self._in_own_callees(entries), Table()
        for entry in entries:
            is_ours = getattr(entry.code, "co_filename", "").startswith(_WORKER)
            if self._is_own(entry.code):
                alone = max(entry.inlinetime, entry.totaltime - in_own_callees(entry))
                self._add(table, entry.code, entry.totaltime, alone)
            elif entry.totaltime >= least and not is_ours:
                self._add(table, entry.code, entry.totaltime, entry.inlinetime)
        return table

    def other_threads(self, metric: str, calls: int) -> Table:
        """No profiler can be set in a thread that is running already."""
        sampler = StackSampler(Frames(self._tree.removesuffix(os.sep)), SAMPLING_SECONDS / 2)
        with self._call.each_batch_in(sampler.running):
            self._call.batch(calls)
        return sampler.functions(with_main_thread=False)

    def growth(self, metric: str, calls: int) -> Table:
        """Reads the metric's gauge as each of the project's functions starts and ends."""
        gauge = _GAUGES[metric]
        costs: dict[CodeType, list[int]] = {}
        stack: list[list[int]] = []
        deadline = perf_counter() + MAX_GAUGED_SECONDS

        def hook(frame: Any, event: str, _: Any) -> None:
            if event not in ("call", "return") or not self._is_own(frame.f_code):
                return
            if event == "call":
                stack.append([gauge(), 0] if not stack or perf_counter() < deadline else [])
            elif stack and (started := stack.pop()):
                growth, cost = gauge() - started[0], costs.setdefault(frame.f_code, [0, 0])
                cost[0] += growth
                cost[1] += growth - started[1]
                if stack and stack[-1]:
                    stack[-1][1] += growth

        @contextmanager
        def hooked() -> Iterator[None]:
            gc.collect()
            gauges.release_free_memory()
            gauges.reset_peak()
            device.reset_peak()
            self._call.result = None
            sys.setprofile(hook)
            try:
                yield
            finally:
                sys.setprofile(None)
                polling.stop_all()

        with allocator.returning_freed_memory(), self._call.each_batch_in(hooked):
            self._call.batch(calls)
        table: Table = {}
        for code, (total, alone) in costs.items():
            self._add(table, code, total, alone)
        return table

    def graph_work(self, metric: str, calls: int) -> Table:
        table: Table = {}

        def note(what: str, name: str) -> None:
            frame: Any = sys._getframe()
            while frame and not self._is_own(frame.f_code):
                frame = frame.f_back
            if what == metric == "traces":
                place = Place("retrace", 0, 0)
                if frame:
                    path = frame.f_code.co_filename[len(self._tree) :].replace(os.sep, "/")
                    place = Place("retrace", 0, 0, True, path, frame.f_lineno, frame.f_lineno)
                _increase(table, name, place, 1, 1)
            elif what == metric and frame:
                self._add(table, frame.f_code, 1, 1)

        with graph_work.noting(note):
            self._call.batch(calls)
        return table

    def threads(self, metric: str, calls: int) -> Table:
        """Python's other threads, if any thread is at work between calls."""
        if not is_busy():
            return {}
        others = [one for one in threading.enumerate() if one is not threading.current_thread()]
        names = [re.sub(r"[-_]\d+", "", one.name) for one in others] or ["a native thread"]
        return {name: Place("thread", names.count(name), names.count(name)) for name in names}

    def ops(self, metric: str, calls: int) -> Table:
        running = [framework for framework in frameworks.loaded() if framework.started()]
        return running[0].profile_ops(lambda: self._call.batch(calls)) if running else {}

    def observed(self, metric: str, calls: int) -> Table:
        """The stacks and the facts that `perfsuite explain` would record."""
        from ..observer.recording import Recording

        context = Context(Frames(self._tree.removesuffix(os.sep)))
        recording, sampler = Recording(context), StackSampler(context.frames, SAMPLING_SECONDS)
        with context.patches:
            recording.attach()
            with self._call.each_batch_in(sampler.running):
                self._call.batch(calls)
            self._facts, self._stacks = recording.facts(), sampler.stacks(timed_call.__file__)
        return {}

    def run(self, command: Profile) -> Profiled:
        call, before = self._call, self._call.calls
        allowed = 10**9 if call.rounds is None else call.rounds
        if (calls := min(command.calls, max(1, call.room // 32), allowed)) < 1:
            return Profiled({})
        with call.untimed():
            call.times_device = command.metric != "dispatch_time"
            table = _folded(getattr(self, command.profiler)(command.metric, calls))
            call.times_device = True
            made = max(1, call.calls - before)
            is_timed = command.metric in ("time", "dispatch_time") and command.profiler != "threads"
            if is_timed and call.calls > before:
                table[WHOLE_CALL] = Place("call", call.last_mean * made, 0)
        return Profiled(
            {n: replace(p, total=p.total / made, alone=p.alone / made) for n, p in table.items()},
            self._stacks,
            [replace(fact, seconds=fact.seconds / made) for fact in self._facts],
        )
