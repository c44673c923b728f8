"""A pytest plugin that records what each test runs and reads. No verdict uses a time taken here."""

from __future__ import annotations

import os
import sys
import tempfile
import threading
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from types import CodeType, FrameType
from typing import Any

import pytest

from . import bridge, clock, file_events, origins
from .native_threads import NativeThreads
from .protocol import GATES_THREAD, Ranges, Trace, Watch
from .timed_call import TimedCall

ENOUGH_CALLS = 100
"""A branch taken at random on one call in twenty is missed by this many calls 6 times in 1,000."""
USUAL_SECONDS, MOST_SECONDS = 0.25, 1.0
"""For those calls. The first is as long as a pair looks for a stall."""
MAX_WRITTEN = 1000

_COMPILERS = ("tensorflow", "numba", "torch", "jax")
# AutoGraph and Numba run a rewritten copy of a function, after they have passed it to one of these.
_INSPECTORS = ("getmodule", "getfile", "getsourcefile", "getsourcelines", "findsource", "signature")


@dataclass
class _Seen:
    """What one test, or one fixture that outlives it, has done so far."""

    functions: set[tuple[str, int]] = field(default_factory=set)
    callers: set[tuple[str, int]] = field(default_factory=set)
    opened: set[str] = field(default_factory=set)
    child_processes: bool = False

    def add(self, other: _Seen) -> None:
        self.functions |= other.functions
        self.callers |= other.callers
        self.opened |= other.opened
        self.child_processes |= other.child_processes


def _within(ranges: Ranges, path: str, line: int) -> bool:
    return any(first <= line <= last for first, last in ranges.get(path, ()))


def _names(value: Any) -> list[str]:
    """What a parameter can select a function by."""
    if isinstance(value, (list, tuple)) and len(value) <= 20:
        return [
            name for part in value if not isinstance(part, (list, tuple)) for name in _names(part)
        ]
    name = value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__)
    return [name] if isinstance(name, str) and name.isidentifier() else []


def _ignore_lines(frame: FrameType, event: str, argument: Any) -> None:
    """Cython code that was built for coverage calls a frame's line tracer, even if that is None."""


class Recorder:
    def __init__(self, tree: str, watch: Watch, gates_children: Collection[str] = ()) -> None:
        """`gates_children` are child processes that are not the tests' own."""
        self._tree, self._watch = tree, watch
        self._gates_children = set(gates_children) - {clock.UNKNOWN}
        self._paths: dict[str, str | None] = {}
        self._foreign: set[str | None] = set()
        """The files of modules that are not the project's."""
        self._modules = set(sys.modules)
        self._seen, self._lasting = _Seen(), _Seen()
        self._fixtures: dict[str, _Seen] = {}
        self._paused = self._too_few_calls = False
        self._incomplete = ""
        self._timer: list[tuple[str, int]] = []
        self._untraced = {one for one in threading.enumerate() if one.name != GATES_THREAD}
        self._untraced.discard(threading.current_thread())
        self._writes: file_events.Writes | None = None
        self._reads = file_events.Reads()
        for name in watch.files:
            self._reads.add(str(Path(tree, name)))
        self._ended_children = clock.work_of_ended_children()
        self._on_call = self._tracer()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._leave_child_alone)
        self.trace: Trace | None = None
        """That of the last test."""

    def _path(self, file: str) -> str | None:
        """Within the tree, for a file of the project's."""
        if file not in self._paths:
            real = file if origins.in_project(file, self._tree) else os.path.realpath(file)
            ours = origins.in_project(real, self._tree) and not file.startswith("<")
            self._paths[file] = real[len(self._tree) + 1 :].replace(os.sep, "/") if ours else None
        return self._paths[file]

    def _key(self, code: CodeType) -> tuple[str, int] | None:
        path = self._path(code.co_filename)
        return (path, 0 if code.co_name == "<module>" else code.co_firstlineno) if path else None

    def _counts(self, key: tuple[str, int]) -> bool:
        """In perfsuite's own repository, this plugin is part of the project, and of every test."""
        is_ours = key[0].startswith(("perfsuite/plugin/", "perfsuite/worker/"))
        return not is_ours or not key[1] or _within(self._watch.changed, *key)

    def _stack(self, frame: FrameType | None) -> Iterator[tuple[str, int]]:
        while frame:
            if (key := self._key(frame.f_code)) and self._counts(key):
                yield key
            frame = frame.f_back

    def _note(self, code: CodeType, frame: FrameType) -> bool:
        key = self._key(code)
        if key and key not in self._seen.functions and self._counts(key):
            self._seen.functions.add(key)
            if _within(self._watch.changed, *key):
                self._seen.callers.update([key, *self._stack(frame)])
        return key is not None

    def _note_inspected(self, frame: FrameType) -> None:
        # While the tests are imported, decorators inspect functions that never run.
        if self._writes and (code := frame.f_code).co_name in _INSPECTORS:
            subject: Any = frame.f_locals.get(code.co_varnames[0])
            if type(subject).__name__ == "method":
                subject = subject.__func__
            if type(subject).__name__ == "function":
                self._note(subject.__code__, frame)

    def _tracer(self) -> Any:
        foreign, inspect_file = self._foreign, sys.modules["inspect"].__file__

        def on_call(frame: FrameType, event: str, argument: Any) -> Any:
            if self._paused:
                sys.settrace(None)
                self._untraced.add(threading.current_thread())
            elif (file := frame.f_globals.get("__file__")) in foreign:
                return None
            elif file == inspect_file:
                self._note_inspected(frame)
            elif isinstance(file, str) and file.endswith((".so", ".pyd")):
                self._note(frame.f_code, frame)
                return _ignore_lines
            elif not self._note(frame.f_code, frame) and file and not self._path(file):
                foreign.add(file)
            return None

        return on_call

    def _leave_child_alone(self) -> None:
        if sys.gettrace() is self._on_call:
            self._set_tracer(None)

    def _set_tracer(self, tracer: Any) -> None:
        threading.settrace(tracer)
        sys.settrace(tracer)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For timing. A thread that runs meanwhile drops its tracer for good."""
        self._set_tracer(None)
        self._paused = True
        try:
            yield
        finally:
            self._paused = False
            self._set_tracer(self._on_call)

    def _settle(self) -> _Seen:
        """Add what the kernel saw to the present record."""
        ended = clock.work_of_ended_children()
        self._seen.child_processes |= (
            ended != self._ended_children or not clock.children() <= self._gates_children
        )
        self._ended_children = ended
        self._seen.opened |= self._reads.take()
        return self._seen

    @contextmanager
    def _apart(self) -> Iterator[_Seen]:
        """Record a part of the test by itself as well."""
        outer, self._seen = self._settle(), _Seen()
        try:
            yield self._seen
        finally:
            outer.add(self._settle())
            self._seen = outer

    def _relative(self, paths: set[str]) -> list[str]:
        prefix = self._tree + os.sep
        return sorted(path.removeprefix(prefix).replace(os.sep, "/") or "." for path in paths)

    def start_imports(self) -> None:
        if self._watch.changed:
            self._set_tracer(self._on_call)

    def take_stock(self, *, forget: bool) -> None:
        """Note what was read and started since the last call, or `forget` it."""
        if forget:
            self._reads.take()
            self._ended_children = clock.work_of_ended_children()
        self._settle()

    def end_imports(self) -> Trace:
        displaced = bool(self._watch.changed) and sys.gettrace() is not self._on_call
        self._set_tracer(None)
        seen = self._settle()
        self._reads.close()
        return Trace(
            sorted(seen.functions),
            opened=self._relative(seen.opened),
            child_processes=seen.child_processes,
            incomplete="another tracer is in use" if displaced else "",
        )

    def close(self) -> None:
        self._reads.close()
        if self._writes:
            self._writes.close()

    def _may_branch(self, key: tuple[str, int]) -> bool:
        return _within(self._watch.branching, *key) and not _within(self._watch.harmless, *key)

    def watch_call(self, call: TimedCall, max_time: float) -> None:
        """Call until a branch that is seldom taken would have shown. `max_time` is the test's."""
        code = getattr(call.timer, "__code__", None)
        self._timer = [key] if code and (key := self._key(code)) else []
        with self._apart() as seen, call.untimed():
            if call.rounds is not None:
                call.warm_up()
                call.batch(call.rounds)
            else:
                call.batch(1)
            start = perf_counter()

            def in_doubt() -> bool:
                touched = seen.callers or self._settle().opened
                return not touched and any(map(self._may_branch, list(seen.functions)))

            while call.rounds is None and in_doubt():
                spent, missing = perf_counter() - start, ENOUGH_CALLS - call.calls
                hopeless = call.calls > 1 and spent + missing * call.cost > MOST_SECONDS
                if hopeless or (missing <= 0 and spent > min(USUAL_SECONDS, max_time)):
                    break
                call.batch(max(1, min(call.calls, int(0.02 / max(call.cost, 1e-9)))))
            self._too_few_calls = in_doubt() and call.calls < ENOUGH_CALLS

    def give_up(self, reason: str) -> None:
        """Part of the present test cannot be watched."""
        self._incomplete = reason

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, None, None]:
        if fixturedef.scope == "function":
            yield
            return
        with self._apart() as seen:
            yield
        self._fixtures.setdefault(fixturedef.argname, _Seen()).add(seen)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self, item: Any) -> Generator[None, None, None]:
        for name in bridge.fixtures_used(item):
            self._lasting.add(self._fixtures.get(name, _Seen()))
        self._seen.add(self._lasting)
        for frame in sys._current_frames().values():
            self._seen.functions.update(self._stack(frame))
        yield

    def _newly_imported(self) -> list[tuple[str, int]]:
        """The tracer misses those that are imported while pytest times a call."""
        if len(sys.modules) == len(self._modules):
            return []
        new, self._modules = sys.modules.keys() - self._modules, set(sys.modules)
        return [(path, 0) for path in map(self._path, origins.module_files(new).values()) if path]

    def _begin(self) -> None:
        if not self._writes:
            self._writes = file_events.Writes(self._tree, tempfile.gettempdir())
            # Python lists the folders on its path whenever they change.
            for folder in {str(Path(self._tree, name)) for name in self._watch.folders} - set(
                sys.path
            ):
                self._reads.add(folder, is_folder=True)
        self._settle()
        self._seen, self._lasting = _Seen(), _Seen()
        self._too_few_calls, self.trace = False, None
        self._untraced = {thread for thread in self._untraced if thread.is_alive()}
        self._incomplete = "a thread from before it is not watched" if self._untraced else ""

    def _follow_writes(self, seen: _Seen) -> set[str]:
        """What a test wrote after touching the change is part of the change from then on."""
        assert self._writes
        written = self._writes.take()
        if not (seen.callers or seen.opened or seen.child_processes):
            return set()
        if written is None or len(written) > MAX_WRITTEN:
            return {"*"}
        for path in written:
            self._reads.add(path, is_written=True)
        return written

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, None, None]:
        self._begin()
        native_threads = NativeThreads()
        self._set_tracer(self._on_call)
        yield
        if sys.gettrace() is not self._on_call:
            self._incomplete = "another tracer is in use"
        self._set_tracer(None)
        seen = self._settle()
        seen.functions.update(self._newly_imported())
        values = getattr(getattr(item, "callspec", None), "params", {}).values()
        self.trace = Trace(
            sorted(seen.functions),
            sorted(seen.callers),
            self._relative(seen.opened),
            self._relative(self._follow_writes(seen)),
            [name for value in values for name in _names(value)],
            self._timer,
            seen.child_processes,
            native_threads.have_run_python(),
            any(name in sys.modules for name in _COMPILERS),
            sorted(self._lasting.functions),
            self._too_few_calls,
            self._incomplete,
        )
