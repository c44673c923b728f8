"""Graph functions: how often each is traced, and which argument makes it so."""

from __future__ import annotations

import inspect
import itertools
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

from ..observations import OFTEN, Fact
from . import trials
from .frames import NOWHERE, Line, function_name
from .watching import Context, Watcher, is_eager, private, tensorflow, unwrapped

MOST_PARTS = 200
_OWNERS = frozenset(("Module", "Layer", "Variable", "BaseOptimizer"))

Call = tuple[Any, tuple[Any, ...], dict[str, Any]]
Form = tuple[str, Any]
"""What a trace depends on in an argument: the variant that a difference would be, and a value."""


def _form(value: Any) -> list[Form]:
    if isinstance(value, (dict, list, tuple)):
        parts = itertools.islice(value.values() if isinstance(value, dict) else value, MOST_PARTS)
        return [("length", len(value)), *(form for part in parts for form in _form(part))]
    if value is None or isinstance(value, (bool, int, float, str, bytes)):
        return [("number" if isinstance(value, (int, float)) else "value", value)]
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return [("shape", str(value.shape)), ("dtype", str(value.dtype))]
    return [("object", id(value))]


def _arguments(call: Call) -> dict[str, Any]:
    function, args, kwargs = call
    try:
        return dict(inspect.signature(function.python_function).bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):
        return {f"argument {number}": value for number, value in enumerate(args, 1)} | kwargs


def _culprit(before: dict[str, list[Form]], after: dict[str, list[Form]]) -> tuple[str, str]:
    for name, forms in after.items():
        for old, new in zip(before.get(name, ()), forms):
            if old != new:
                return new[0], name
    return "object", ""


@dataclass
class _Log:
    name: str
    is_own: bool
    line: Line = NOWHERE
    traces: int = 0
    tracing: float = 0.0
    """Seconds in the calls that traced, after the first of them."""
    calls: int = 0
    calling: float = 0.0
    """Those, and their seconds, without a trace."""
    culprits: Counter[tuple[str, str]] = field(default_factory=Counter)
    forms: dict[str, list[Form]] = field(default_factory=dict)
    latest: deque[Call] = field(default_factory=lambda: deque(maxlen=3))
    last_function: Callable[[], Any] = lambda: None

    @property
    def usual_call(self) -> float:
        return self.calling / self.calls if self.calls else 0.0


class Retracing(Watcher):
    topic = "tf.function"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._logs: dict[Any, _Log] = {}
        self._by_function: weakref.WeakKeyDictionary[Any, _Log] = weakref.WeakKeyDictionary()
        self._numbers: dict[int, tuple[Any, int]] = {}
        self._counter = itertools.count()
        self.around_step: Callable[[Callable[[], Any], Any], Any] = lambda call, args: call()
        """Makes each call, given its positional arguments."""

    def attach_to_tensorflow(self) -> None:
        owner = private("eager.polymorphic_function.polymorphic_function").Function
        self.context.wrap(owner, "__call__", self._call)

    def _number(self, owner: Any) -> int:
        """An id that no later object can have."""
        known = self._numbers.get(id(owner))
        if not known or known[0]() is not owner:
            known = self._numbers[id(owner)] = weakref.ref(owner), next(self._counter)
        return known[1]

    def _owners(self, source: Any) -> Iterator[int]:
        """The models that it works on. A new model rightly gets a new function."""
        held = [source, getattr(source, "__self__", None)]
        for cell in getattr(source, "__closure__", None) or ():
            with suppress(ValueError):
                held.append(cell.cell_contents)
        if code := getattr(source, "__code__", None):
            held += map(source.__globals__.get, code.co_names)
        for value in held:
            if not _OWNERS.isdisjoint(kind.__name__ for kind in type(value).__mro__):
                yield self._number(value)

    def _log(self, function: Any) -> _Log:
        if (log := self._by_function.get(function)) is None:
            source = unwrapped(function.python_function)
            code = getattr(source, "__code__", None)
            is_method = code and code.co_varnames[:1] == ("self",) and not inspect.ismethod(source)
            key = (
                code or type(source),
                is_method and self._number(function),
                *self._owners(source),
            )
            is_own = not code or bool(self.context.frames.own_path(code))
            name = function_name(code) if code else type(source).__name__
            log = self._by_function[function] = self._logs.setdefault(key, _Log(name, is_own))
        return log

    def _call(self, original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not is_eager() or function._run_functions_eagerly:
            return original(function, *args, **kwargs)
        context, traces = self.context, function.experimental_get_tracing_count()
        in_model, began = context.activities.get("model", 0.0), perf_counter()
        result = self.around_step(partial(original, function, *args, **kwargs), args)
        seconds, log = perf_counter() - began, self._log(function)
        context.model_calls += 1
        if function.experimental_get_tracing_count() == traces:
            log.calls, log.calling = log.calls + 1, log.calling + seconds
            log.line = log.line if log.line != NOWHERE else context.line()
            return result
        self._note_trace(log, (function, args, kwargs), seconds)
        # A graph's first run optimises and compiles it.
        compiling = max(0.0, context.activities.get("model", 0.0) - in_model - log.usual_call)
        for activity, change in (("model", -compiling), ("tracing", compiling)):
            context.activities[activity] = context.activities.get(activity, 0.0) + change
        return result

    def _note_trace(self, log: _Log, call: Call, seconds: float) -> None:
        forms = {name: _form(value) for name, value in _arguments(call).items()}
        if log.traces:
            is_new = log.last_function() is not call[0]
            log.culprits[("anew", "") if is_new else _culprit(log.forms, forms)] += 1
            log.tracing += seconds
            log.latest.append(call)
        log.traces, log.forms, log.line = log.traces + 1, forms, self.context.line()
        log.last_function = weakref.ref(call[0])

    def facts(self, *, tries_remedies: bool) -> Iterator[Fact]:
        for log in list(self._logs.values()):
            if log.is_own:
                yield Fact("graph_calls", log.name, *log.line, log.calls + log.traces, log.calling)
            if not log.culprits:
                continue
            variant, argument = log.culprits.most_common(1)[0][0]
            fact = Fact(
                "retracing",
                log.name,
                *log.line,
                log.traces,
                log.tracing,
                variant if log.is_own else f"keras_{'anew' if variant == 'anew' else 'shape'}",
                argument,
                max(0.0, log.tracing - (log.traces - 1) * log.usual_call),
            )
            if tries_remedies and log.is_own and log.traces >= OFTEN:
                with suppress(Exception):
                    fact = _tried(fact, list(log.latest))
            yield fact


def _with_tensor(call: Call, name: str, dtype: Any) -> Call:
    function, args, kwargs = call
    bound = inspect.signature(function.python_function).bind(*args, **kwargs)
    bound.arguments[name] = tensorflow().constant(bound.arguments[name], dtype)
    return function, bound.args, bound.kwargs


def _tried(fact: Fact, calls: list[Call]) -> Fact:
    """One function serves the last calls that traced, and must give what they gave."""
    if fact.variant not in ("number", "shape", "anew") or not all(
        trials.is_harmless(function.get_concrete_function(*args, **kwargs))
        for function, args, kwargs in calls
    ):
        return fact
    tf, first = tensorflow(), calls[0][0]
    expected = [function(*args, **kwargs) for function, args, kwargs in calls]
    for variant, dtype in ((fact.variant, None), ("float", tf.float32))[
        : 1 + (fact.variant == "number")
    ]:
        with suppress(Exception):
            fixed = first
            if fact.variant != "anew":
                options = {"jit_compile": first._jit_compile, "reduce_retracing": True}
                fixed = tf.function(first.python_function, **options)
            given = [
                _with_tensor(c, fact.detail, dtype) if fact.variant == "number" else c
                for c in calls
            ]
            ways = [partial(fixed, *args, **kwargs) for _, args, kwargs in given]
            if trials.are_equal(expected, [way() for way in ways]):
                gain = fact.seconds - (fact.count - 1) * trials.seconds_per_call(ways[-1])
                # XLA compiles again for every shape, which only padding avoids.
                if not (variant == "shape" and first._jit_compile):
                    return replace(fact, variant=variant, gain=max(0.0, gain), is_measured=True)
    return replace(fact, variant="value") if fact.variant == "number" else fact
