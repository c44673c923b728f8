"""Waste that has a shape: a costly call that repeats, and a line whose cost keeps growing."""

from __future__ import annotations

import dis
import functools
import inspect
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from ..observations import OFTEN, Fact
from . import other_threads, values
from .frames import Frames, Line, function_name, is_ours

_MEANT_TO_REPEAT = re.compile(
    r"(?i)rand|sample|shuffle|choice|time|sleep|wait|poll|next|send|post|^get$|request|run|call$"
    r"|save|write|dump|show|plot|figure|draw|log|print|clear|collect|append|step|update|train|fit"
)
"""A function of such a name, or one of the user's that uses one, gives or does something new."""
HOT_SECONDS, GROWTH, MOST_POINTS = 0.05, 2.0, 20_000
SAMPLED_VALUES, UNNAMED = 64, "the function"
_READS_ITS_VARIABLES = frozenset({"locals", "vars", "exec", "eval", "f_locals", "getargvalues"})
_OWN_REFERENCES = 3
"""They are the frame's, the reader's and that of `getrefcount`."""


class _UnknownError(Exception):
    """An argument cannot be compared."""


def _fingerprint(value: Any, depth: int = 0) -> Any:
    kind = type(value)
    if kind in values.SCALARS or issubclass(kind, PurePath):
        return value if kind not in (str, bytes) else hash(value)
    if kind in (tuple, list, dict) and len(value) <= SAMPLED_VALUES and depth < 3:
        parts = value.items() if kind is dict else value
        return tuple(_fingerprint(part, depth + 1) for part in parts)
    if kind.__name__ == "ndarray" and values.is_array(value) and not value.dtype.hasobject:
        return id(value), value.shape, value.flat[:: value.size // SAMPLED_VALUES + 1].tobytes()
    raise _UnknownError


def _variables(frame: FrameType, names: Sequence[str]) -> list[Any]:
    """Python's copy of a function's variables is emptied again, so that it keeps none alive.

    `locals()` returns that same copy, so one that the program may hold is left alone.
    """
    is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_function and not _READS_ITS_VARIABLES.isdisjoint(frame.f_code.co_names):
        return [object()] * len(names)
    own = other_threads.variables(frame)
    found = [own[name] if name in own else frame.f_globals.get(name) for name in names]
    if is_function and type(own) is dict and sys.getrefcount(own) <= _OWN_REFERENCES:
        own.clear()
    return found


def _arguments(frame: FrameType) -> Any:
    code = frame.f_code
    starred = bool(code.co_flags & inspect.CO_VARARGS) + bool(
        code.co_flags & inspect.CO_VARKEYWORDS
    )
    names = code.co_varnames[
        code.co_name == "__init__" : code.co_argcount + code.co_kwonlyargcount + starred
    ]
    try:
        given = _variables(frame, names)
        return (
            _fingerprint(given)
            if any(type(v) not in (type(None), bool) and _size(v) != 0 for v in given)
            else None
        )
    except _UnknownError:
        return None


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(c) for c in code.co_consts if type(c) is CodeType))


def _reach(frame: FrameType, frames: Frames) -> list[tuple[str, Any]]:
    """Each name that a function of the user's uses, also through others, with its global value."""
    found: list[tuple[str, Any]] = []
    waiting, seen = [(frame.f_code, frame.f_globals)], set[CodeType]()
    while waiting:
        code, module = waiting.pop()
        if code not in seen and frames.own_path(code):
            seen.add(code)
            found += (used := [(name, module.get(name)) for name in _names_in(code)])
            waiting += ((f.__code__, f.__globals__) for _, f in used if type(f) is FunctionType)
    return found


def _state(frame: FrameType, frames: Frames) -> Any:
    """What a call reads besides its arguments, or None if that may have changed unseen."""
    read = [value for _, value in _reach(frame, frames)]
    read += _variables(frame, frame.f_code.co_freevars) if frames.own_path(frame.f_code) else ()
    try:
        return tuple(
            (id(value), len(value)) if type(value) in (list, dict, set) else _fingerprint(value)
            for value in read
            if not issubclass(type(value), (ModuleType, type, FunctionType, BuiltinFunctionType))
        )
    except _UnknownError:
        return None


@functools.lru_cache(maxsize=1024)
def _names_at(code: CodeType, line: int) -> list[list[str]]:
    """Each variable that a line reads, with the attributes that it takes of it."""
    starts, found, now = dict(dis.findlinestarts(code)), list[list[str]](), None
    for instruction in dis.get_instructions(code):
        now = starts.get(instruction.offset, now)
        if now == line and re.match("LOAD_(FAST|NAME|GLOBAL|DEREF)", instruction.opname):
            given = instruction.argval
            found += ([name] for name in (given if type(given) is tuple else [given]))
        elif now == line and instruction.opname == "LOAD_ATTR" and found:
            found.append([*found[-1], instruction.argval])
    return found


def _size(value: Any) -> int | None:
    if type(value) in (list, tuple, dict, set, str, bytes):
        return len(value)
    is_sized = values.package_of(type(value)) in ("numpy", "pandas") and hasattr(
        type(value), "shape"
    )
    if is_sized or values.descends_from(value, "_EagerTensorBase"):
        return functools.reduce(int.__mul__, map(int, value.shape), 1)
    return None


@dataclass
class _Calls:
    """The calls of one function from one line that a sample has met."""

    may_be_waste: bool
    name: str = UNNAMED
    arguments: list[Any] = field(default_factory=list)
    states: set[Any] = field(default_factory=set)
    seconds: list[float] = field(default_factory=list)

    @property
    def follows_arguments(self) -> bool:
        """Whether nothing else was seen that could make one call differ from another.

        The first call may set a variable up, so there can be two states.
        """
        return self.may_be_waste and None not in self.states and len(self.states) <= 2

    @property
    def is_a_sweep(self) -> bool:
        """Whether later calls were given more to do. A number that counts the calls is no size."""
        first, last = (self.arguments[end] or () for end in (0, -1))
        rises = [b - a for a, b in zip(first, last) if {type(a), type(b)} <= {int, float}]
        has_a_size = any(rise > 4 * len(self.arguments) for rise in rises)
        return has_a_size or (self.follows_arguments and first != last)


def _has_grown(first: float, last: float) -> bool:
    return last > GROWTH * first > 0


def _medians(seconds: Sequence[float], parts: int) -> list[float]:
    size = len(seconds) // parts
    return [sorted(seconds[n * size : (n + 1) * size])[size // 2] for n in range(parts)]


def _rises_throughout(seconds: Sequence[float]) -> bool:
    """A machine that becomes busy gives a step, with the same times before it or after it."""
    fifths = _medians(seconds, 5)
    return all(later > 1.07 * earlier for earlier, later in zip(fifths, fifths[1:]))


def _called(callees: Sequence[FrameType]) -> str:
    """The name of the outermost of these calls that is no decorator's wrapper, if there is one."""
    wraps = inspect.CO_NESTED | inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    codes = (frame.f_code for frame in reversed(callees) if not is_ours(frame.f_code))
    return next((function_name(code) for code in codes if code.co_flags & wraps != wraps), UNNAMED)


class Waste:
    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self._calls: dict[tuple[Line, CodeType], _Calls] = {}
        self._seconds: dict[Line, float] = {}
        self._sizes: dict[tuple[Line, str], list[tuple[float, int]]] = {}
        """By line and variable, these are the line's seconds so far, and the variable's size."""

    def _note_call(
        self, line: Line, callees: Sequence[FrameType], seconds: float, activity: str
    ) -> None:
        callee = callees[-1]
        code, is_own = callee.f_code, bool(self._frames.own_path(callee.f_code))
        if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE) or code.co_name[0] == "<":
            return
        if not (calls := self._calls.get((line, code))):
            words = (code.co_name, *(name for name, _ in _reach(callee, self._frames)))
            calls = self._calls[line, code] = _Calls(not any(map(_MEANT_TO_REPEAT.search, words)))
        if calls.name == UNNAMED:
            calls.name = function_name(code) if is_own else _called(callees)
        calls.may_be_waste &= not (is_own and activity != "python")
        # A frame is marked by a switch that only a debugger reads, so that it need not be held.
        if (callee.f_trace_lines and callee.f_trace is None) or not calls.seconds:
            callee.f_trace_lines = callee.f_trace is not None
            calls.arguments.append(_arguments(callee))
            calls.states.add(_state(callee, self._frames) if calls.follows_arguments else None)
            calls.seconds.append(0.0)
        calls.seconds[-1] += seconds

    def _note_sizes(self, line: Line, frame: FrameType, seconds: float) -> None:
        so_far = self._seconds[line] = self._seconds.get(line, 0.0) + seconds
        paths = _names_at(frame.f_code, line[1]) if so_far > HOT_SECONDS else ()
        for path, value in zip(
            paths, _variables(frame, [path[0] for path in paths]) if paths else ()
        ):
            for name in path[1:]:
                value = inspect.getattr_static(value, name, None)
            points = self._sizes.setdefault((line, ".".join(path)), [])
            if (size := _size(value)) is not None and len(points) < MOST_POINTS:
                points.append((so_far, size))

    def note(self, stack: Sequence[FrameType], seconds: float, activity: str) -> None:
        """The frames come innermost first."""
        is_innermost = True
        for depth, frame in enumerate(stack) if activity != "importing" else ():
            if path := self._frames.own_path(frame.f_code):
                if is_innermost:
                    self._note_sizes((path, frame.f_lineno), frame, seconds)
                if depth:
                    self._note_call((path, frame.f_lineno), stack[:depth], seconds, activity)
                is_innermost = False

    def _repeated(self) -> Iterator[Fact]:
        for (line, _), calls in self._calls.items():
            if calls.follows_arguments and (known := [a for a in calls.arguments if a is not None]):
                ((usual, count),) = Counter(known).most_common(1)
                same = [s for s, given in zip(calls.seconds, calls.arguments) if given == usual]
                if count >= OFTEN and count > 0.8 * len(calls.arguments):
                    gain = sum(same) * (1 - 1 / count)
                    yield Fact("repeated_call", calls.name, *line, count, sum(same), gain=gain)

    def _growing_with_a_value(self) -> Iterator[Fact]:
        """The last third of a variable's growth took far longer than the first."""
        for (line, name), points in self._sizes.items():
            sizes = [size for _, size in points]
            if len(set(sizes)) < 4 * OFTEN or sizes != sorted(sizes) or sizes[-1] < 2 * sizes[0]:
                continue
            third = (sizes[-1] - sizes[0]) / 3
            ends = [next(at for at, size in points if size >= sizes[0] + n * third) for n in (1, 2)]
            if _has_grown(ends[0] - points[0][0], (points[-1][0] - ends[1]) * 1.25):
                yield Fact("growing_cost", name, *line, len(set(sizes)), points[-1][0], "value")

    def _growing_calls(self) -> Iterator[Fact]:
        for (line, _), calls in self._calls.items():
            if len(calls.seconds) >= 3 * OFTEN and not calls.is_a_sweep:
                first, _, last = _medians(calls.seconds, 3)
                if _has_grown(max(first, 0.02), last) and _rises_throughout(calls.seconds):
                    seconds, count = sum(calls.seconds), len(calls.seconds)
                    detail = f"{first * 1e3:.0f} ms to {last * 1e3:.0f} ms"
                    yield Fact(
                        "growing_cost",
                        calls.name,
                        *line,
                        count,
                        seconds,
                        "",
                        detail,
                        seconds - count * first,
                    )

    def facts(self) -> list[Fact]:
        """A caller repeats the waste of its callee, so only the innermost of a kind is told."""
        told: list[Fact] = []
        found = [*self._repeated(), *self._growing_with_a_value(), *self._growing_calls()]
        for fact in sorted(found, key=lambda fact: (not fact.variant, fact.seconds)):
            if not any(f.kind == fact.kind and f.seconds > fact.seconds / 2 for f in told):
                told.append(fact)
        return told
