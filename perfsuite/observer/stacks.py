"""Sampling the stacks of a program's threads."""

from __future__ import annotations

import _thread
import dis
import re
import sys
import threading
from collections.abc import Iterable
from time import perf_counter, sleep
from types import CodeType, FrameType

from ..observations import Place, Stack
from ..runtime import gauges
from .frames import Frames, is_ours

INTERVAL = 0.005
SWITCH_SECONDS = 0.0005
"""Otherwise a sample would wait for the next call that frees the GIL, and fall on that call."""
MOST_STACKS = 400
MOST_FRAMES = 60
LIBRARY_FRAMES = 2
"""That are kept at each end of a run of libraries' frames."""

Codes = tuple[CodeType, ...]


def _codes(frame: FrameType | None) -> Codes:
    found = []
    while frame:
        found.append(frame.f_code)
        frame = frame.f_back
    return tuple(found[::-1])


class StackSampler:
    """Its thread is not one of `threading`'s, so the program neither sees nor awaits it."""

    def __init__(self, frames: Frames, interval: float = INTERVAL) -> None:
        self._frames, self._interval, self._main = frames, interval, threading.get_ident()
        self.main: dict[Codes, float] = {}
        """Seconds by stack, in the thread that made it."""
        self.others: dict[Codes, float] = {}
        """The same for other threads, while they were in the user's code."""
        self._grown: dict[Codes, float] = {}
        self._peak = gauges.resident_peak()
        self.is_paused = False
        self._is_wanted, self._running = False, threading.Lock()
        self._usual_switch = sys.getswitchinterval()

    def _sample(self, seconds: float) -> None:
        for thread, frame in sys._current_frames().items():
            codes = _codes(frame)
            if thread == self._main:
                self.main[codes] = self.main.get(codes, 0.0) + seconds
                if (peak := gauges.resident_peak()) > self._peak:
                    self._grown[codes] = self._grown.get(codes, 0.0) + peak - self._peak
                    self._peak = peak
            elif any(map(self._frames.own_path, codes)):
                self.others[codes] = self.others.get(codes, 0.0) + seconds

    def _run(self) -> None:
        try:
            last = perf_counter()
            while self._is_wanted:
                sleep(self._interval)
                seconds, last = (now := perf_counter()) - last, now
                if self._is_wanted and not self.is_paused:
                    self._sample(seconds)
        finally:
            self._running.release()

    def start(self) -> None:
        sys.setswitchinterval(SWITCH_SECONDS)
        self._is_wanted = self._running.acquire()
        _thread.start_new_thread(self._run, ())

    def stop(self) -> None:
        self._is_wanted = False
        with self._running:
            sys.setswitchinterval(self._usual_switch)

    def functions(self) -> dict[str, Place]:
        samples = (*self.main.items(), *self.others.items())
        return self._table(found for found in samples if not any(map(is_importing, found[0])))

    def growth(self) -> dict[str, Place]:
        return self._table(self._grown.items())

    def _table(self, samples: Iterable[tuple[Codes, float]]) -> dict[str, Place]:
        """The user's functions. One's cost `alone` includes that of the libraries that it calls."""
        costs: dict[CodeType, list[float]] = {}
        for codes, amount in samples:
            own = [code for code in codes if self._frames.own_path(code)]
            named = [code for code in own if not _is_anonymous(code)] or own
            for code in dict.fromkeys(named):
                cost = costs.setdefault(code, [0.0, 0.0])
                cost[0] += amount
                cost[1] += amount * (code == named[-1])
        table = {}
        for code, (total, alone) in costs.items():
            last = max(code.co_firstlineno, *(line or 0 for _, line in dis.findlinestarts(code)))
            lines = code.co_firstlineno, last
            place = Place("function", total, alone, True, self._frames.path(code), *lines)
            table[self._frames.name(code)] = place
        return table

    def _names(self, codes: Codes) -> tuple[str, ...]:
        """An import is one frame, and a long way through libraries keeps only its ends."""
        names: list[str] = []
        library: list[str] = []
        for index, code in enumerate(codes):
            if is_importing(code):
                body = next((c for c in codes[index:] if c.co_name == "<module>"), None)
                module = self._frames.path(body) if body else "a module"
                library.append(f"import {module.removesuffix('/__init__.py')}")
                break
            if self._frames.own_path(code):
                names += [*_ends(library), self._frames.name(code)]
                library = []
            elif not is_ours(code) and code.co_name != "error_handler":
                library.append(self._frames.name(code))
        return tuple([*names, *_ends(library)][:MOST_FRAMES])

    def stacks(self) -> list[Stack]:
        """Of the main thread. The smallest are added to their callers, so the sum stays."""
        merged: dict[tuple[str, ...], float] = {}
        for codes, seconds in self.main.items():
            merged[self._names(codes)] = merged.get(self._names(codes), 0.0) + seconds
        while len(merged) > MOST_STACKS and (deep := [names for names in merged if names]):
            for names in sorted(deep, key=merged.__getitem__)[: len(merged) - MOST_STACKS]:
                seconds = merged.pop(names)
                merged[names[:-1]] = merged.get(names[:-1], 0.0) + seconds
        return [Stack(names, seconds) for names, seconds in merged.items()]


def is_importing(code: CodeType) -> bool:
    return code.co_name == "_find_and_load"


def _is_anonymous(code: CodeType) -> bool:
    return bool(re.fullmatch(r"<(\w+comp|genexpr|lambda)>", code.co_name))


def _ends(names: list[str]) -> list[str]:
    is_short = len(names) <= 2 * LIBRARY_FRAMES
    return names if is_short else [*names[:LIBRARY_FRAMES], *names[-LIBRARY_FRAMES:]]
