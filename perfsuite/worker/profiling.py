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
from pathlib import Path
from time import perf_counter, process_time, sleep
from types import CodeType
from typing import Any

from . import allocator, device, gauges, ops
from .origins import is_installed
from .subject import Subject
from .tracing import counting_graph_work

Table = dict[str, dict[str, Any]]

_WORKER = str(Path(__file__).parent)
_GAUGES: dict[str, Callable[[], int]] = {
    "peak_memory": gauges.peak,
    "device_memory": device.peak,
    "leak": gauges.allocated,
    "leak.threads": gauges.threads,
    "leak.files": gauges.files,
}
MAX_GAUGED_SECONDS = 2.0


def is_busy() -> bool:
    """Whether threads work while the test does nothing."""
    start = process_time()
    sleep(0.03)
    return process_time() - start > 0.003


class Profiler:
    def __init__(self, subject: Subject, tree: str) -> None:
        self._subject, self._tree = subject, tree + os.sep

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
            place = {"own": own, "path": path, "line": min(lines), "end": max(lines)}
        else:
            name, place = re.sub(r" at 0x\w+|^<(built-in \w+ )?|>$", "", code), {}
        row = table.setdefault(name, {"kind": "function", "total": 0, "alone": 0, **place})
        row["total"] += total
        row["alone"] += alone

    def _python(self, calls: int) -> Table:
        timer = self._subject.timer
        profile = cProfile.Profile() if timer is perf_counter else cProfile.Profile(timer)
        with self._subject.each_batch_in(lambda: profile):
            self._subject.batch(calls)
        entries: list[Any] = profile.getstats()
        least = 0.002 * max((entry.totaltime for entry in entries), default=0)
        table: Table = {}
        for entry in entries:
            if entry.totaltime < least or getattr(entry.code, "co_filename", "").startswith(
                _WORKER
            ):
                continue
            alone = entry.inlinetime
            if self._is_own(entry.code):
                inner = (one for one in entry.calls or () if one.code is not entry.code)
                alone = entry.totaltime - sum(c.totaltime for c in inner if self._is_own(c.code))
            self._add(table, entry.code, entry.totaltime, alone)
        return table

    def _gauged(self, gauge: Callable[[], int], calls: int) -> Table:
        """Reads the gauge as each of the project's functions starts and ends."""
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
            sys.setprofile(hook)
            try:
                yield
            finally:
                sys.setprofile(None)

        with allocator.returning_freed_memory(), self._subject.each_batch_in(hooked):
            self._subject.batch(calls)
        table: Table = {}
        for code, (total, alone) in costs.items():
            self._add(table, code, total, alone)
        return table

    def _graph_work(self, kind: str, calls: int) -> Table:
        table: Table = {}

        def note(what: str, name: str) -> None:
            frame: Any = sys._getframe()
            while frame and not self._is_own(frame.f_code):
                frame = frame.f_back
            if what == kind == "traces":
                row = table.setdefault(name, {"kind": "retrace", "total": 0, "alone": 0})
                row["total"] = row["alone"] = row["total"] + 1
                if frame:
                    path = frame.f_code.co_filename[len(self._tree) :].replace(os.sep, "/")
                    row.update(path=path, line=frame.f_lineno, end=frame.f_lineno, own=True)
            elif what == kind and frame:
                self._add(table, frame.f_code, 1, 1)

        with counting_graph_work(note):
            self._subject.batch(calls)
        return table

    def _threads(self) -> Table:
        """Python's other threads, if any thread is at work between calls."""
        if not is_busy():
            return {}
        others = [one for one in threading.enumerate() if one is not threading.current_thread()]
        names = [re.sub(r"[-_]\d+", "", one.name) for one in others] or ["a native thread"]
        return {
            n: {"kind": "thread", "total": names.count(n), "alone": names.count(n)} for n in names
        }

    def profile(self, kind: str, calls: int) -> Table:
        subject, before = self._subject, self._subject.calls
        calls = min(
            calls, max(1, subject.room // 32), 10**9 if subject.rounds is None else subject.rounds
        )
        if kind == "threads":
            return self._threads()
        if calls < 1:
            return {}
        with subject.untimed():
            if kind == "time":
                table = self._python(calls)
            elif kind == "ops":
                table = ops.profile(lambda: subject.batch(calls))
            elif kind in _GAUGES:
                table = self._gauged(_GAUGES[kind], calls)
            else:
                table = self._graph_work(kind, calls)
        made = max(1, subject.calls - before)
        for row in table.values():
            row["total"], row["alone"] = row["total"] / made, row["alone"] / made
        return table
