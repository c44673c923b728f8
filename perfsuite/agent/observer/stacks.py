"""Sampling the stacks of a program's threads."""

from __future__ import annotations

import _thread
import dis
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter, sleep
from types import CodeType
from typing import Protocol

from ..observations import Place, Stack
from ..runtime import gauges
from . import activities, other_threads
from .frames import Frames, is_ours

INTERVAL = 0.01
SWITCH_SECONDS = 1e-6
"""The sampler demands the GIL after this wait, which starts again whenever the program frees it.

Eager ops free it every 20 µs, too briefly for a sleeping thread to take it.
"""
THREADED_SWITCH_SECONDS = 0.0005
"""This applies while other threads run the user's code, since they would switch as often."""
_SET_TIMER_SLACK = 29
"""This option of Linux's `prctl` keeps 50 µs from being added to the calling thread's waits."""
MOST_STACKS = 400
MOST_FRAMES = 60
LIBRARY_FRAMES = 2
"""That are kept at each end of a run of libraries' frames."""

Codes = tuple[CodeType, ...]


@dataclass
class _Sample:
    codes: Codes
    activity: str
    runs_own_code: bool
    seconds: float = 0.0
    growth: float = 0.0
    """Of the process's peak memory."""


class Listener(Protocol):
    """It is told of each sample in this order, before the program can move on."""

    def note_line(self, seconds: float) -> None: ...

    def note_stack(self, seconds: float, activity: str) -> None: ...


class StackSampler:
    """Its thread is not one of `threading`'s, so the program neither sees nor awaits it."""

    def __init__(self, frames: Frames, interval: float = INTERVAL) -> None:
        self._frames, self._interval, self._thread = frames, interval, threading.get_ident()
        self._main: dict[tuple[int, ...], _Sample] = {}
        """Of the thread that made it. Code objects are slow to hash, so their ids are the key."""
        self._others: dict[tuple[int, ...], _Sample] = {}
        self.activities: dict[str, float] = {}
        self.unobserved: list[str] = []
        self._peak = gauges.resident_peak()
        self._is_wanted, self._running = False, threading.Lock()
        self.listener: Listener | None = None
        self._usual_switch, self._is_threaded = sys.getswitchinterval(), False

    def _sample(self, seconds: float) -> None:
        began, is_threaded = perf_counter(), False
        if self.listener:
            self.listener.note_line(seconds)
        for thread, codes in _running_code().items():
            samples, key = (
                self._main if thread == self._thread else self._others,
                tuple(map(id, codes)),
            )
            if (sample := samples.get(key)) is None:
                codes.reverse()
                activity, own = (
                    activities.of(codes, self._frames),
                    map(self._frames.own_path, codes),
                )
                sample = samples[key] = _Sample(tuple(codes), activity, any(own))
            sample.seconds += seconds
            is_threaded |= sample.runs_own_code and thread != self._thread
            if thread == self._thread:
                self.activities[sample.activity] = self.activities.get(sample.activity, 0) + seconds
                if self.listener:
                    self.listener.note_stack(seconds, sample.activity)
                peak = max(self._peak, gauges.resident_peak())
                sample.growth, self._peak = sample.growth + peak - self._peak, peak
        if is_threaded != self._is_threaded:
            sys.setswitchinterval(THREADED_SWITCH_SECONDS if is_threaded else SWITCH_SECONDS)
            self._is_threaded = is_threaded
        if self.listener and perf_counter() - began > self._interval:
            self.listener.note_line(0.0)  # The program took the GIL, and may have grown.

    def _run(self, last: float, begun: threading.Event) -> None:
        try:
            if prctl := gauges.libc("prctl"):
                prctl(_SET_TIMER_SLACK, 1, 0, 0, 0)
            begun.set()
            sample = self._sample
            while self._is_wanted:
                seconds, last = (now := perf_counter()) - last, now
                other_threads.without_finalisers(sample, seconds)
                sleep(self._interval)
        except Exception as error:
            self.unobserved.append(f"where the time goes ({error!r})")
        finally:
            begun.set()
            self._running.release()

    def start(self) -> None:
        sys.setswitchinterval(SWITCH_SECONDS)
        self._is_wanted, self._is_threaded = self._running.acquire(), False
        _thread.start_new_thread(self._run, (perf_counter(), begun := threading.Event()))
        begun.wait()

    def stop(self) -> None:
        self._is_wanted = False
        with self._running:
            sys.setswitchinterval(self._usual_switch)

    @contextmanager
    def running(self) -> Iterator[None]:
        self.start()
        try:
            yield
        finally:
            self.stop()

    def functions(self, *, with_main_thread: bool = True) -> dict[str, Place]:
        samples = [*self._others.values(), *(self._main.values() if with_main_thread else ())]
        return self._table((s.codes, s.seconds) for s in samples if s.activity != "importing")

    def growth(self) -> dict[str, Place]:
        return self._table((sample.codes, sample.growth) for sample in self._main.values())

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
            if activities.is_importing(code):
                body = next((c for c in codes[index:] if c.co_name == "<module>"), None)
                module = self._frames.path(body) if body else "a module"
                library.append(f"import {module.removesuffix('/__init__.py')}")
                break
            if self._frames.own_path(code):
                names += [*_ends(library), self._frames.name(code)]
                library = []
            elif not is_ours(code) and (code.co_name != "error_handler" or code is codes[-1]):
                library.append(self._frames.name(code))
        return tuple([*names, *_ends(library)][:MOST_FRAMES])

    def stacks(self, below: str = "") -> list[Stack]:
        """Of the main thread. The smallest are added to their callers, so the sum stays.

        They begin under the last frame of the file `below`.
        """
        merged: dict[tuple[str, ...], float] = {}
        for sample in self._main.values():
            calls = [i for i, c in enumerate(sample.codes) if c.co_filename == below]
            names = self._names(sample.codes[calls[-1] if calls else 0 :])
            merged[names] = merged.get(names, 0.0) + sample.seconds
        while len(merged) > MOST_STACKS and (deep := [names for names in merged if names]):
            for names in sorted(deep, key=merged.__getitem__)[: len(merged) - MOST_STACKS]:
                seconds = merged.pop(names)
                merged[names[:-1]] = merged.get(names[:-1], 0.0) + seconds
        return [Stack(names, seconds) for names, seconds in merged.items()]


def _running_code() -> dict[int, list[CodeType]]:
    """By thread, from the innermost frame on.

    Nothing here frees the GIL. A frame that was held past its return would keep its variables
    alive, and a file among them would be closed late.
    """
    return {
        thread: [frame.f_code for frame in other_threads.stack(innermost)]
        for thread, innermost in other_threads.innermost_frames().items()
    }


def _is_anonymous(code: CodeType) -> bool:
    return bool(re.fullmatch(r"<(\w+comp|genexpr|lambda)>", code.co_name))


def _ends(names: list[str]) -> list[str]:
    is_short = len(names) <= 2 * LIBRARY_FRAMES
    return names if is_short else [*names[:LIBRARY_FRAMES], *names[-LIBRARY_FRAMES:]]
