"""How long a program waits for each of its input pipelines."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter, process_time
from typing import Any

from ..observations import Fact
from ..runtime.frameworks import tensorflow_ops
from . import datasets, input_limits, input_mistakes
from .frames import NOWHERE, Line
from .input_use import Use
from .watching import Context, Watcher, is_eager, private, tensorflow

PROFILED_STEPS, SAMPLED_SHARE = 2, 0.01
"""Where a graph reads the input itself, some steps are profiled, at this cost in all."""


@dataclass
class _Reading:
    """One iterator."""

    use: Use
    ended: float | None = None
    cpu: float = 0.0
    model_calls: int = 0


class InputWaits(Watcher):
    topic = "waiting for input"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._uses: dict[Any, Use] = {}
        self._readings: weakref.WeakKeyDictionary[Any, _Reading] = weakref.WeakKeyDictionary()
        self._lines: weakref.WeakKeyDictionary[Any, Line] = weakref.WeakKeyDictionary()
        self._in_python: dict[str, float] = {}
        """Seconds in each Python function that a graph calls, by TensorFlow's name for it."""
        self._profiling = 0.0

    def attach_to_tensorflow(self) -> None:
        iterator, wrap = private("data.ops.iterator_ops").OwnedIterator, self.context.wrap
        wrap(private("data.ops.dataset_ops").DatasetV2, "__init__", self._build)
        for name in ("_next_internal", "get_next_as_optional"):
            wrap(iterator, name, self._next)
        wrap(private("ops.script_ops").FuncRegistry, "__call__", self._call_python)

    def _build(self, original: Any, dataset: Any, /, *args: Any, **kwargs: Any) -> None:
        original(dataset, *args, **kwargs)
        self._lines[dataset] = self.context.line()

    def _call_python(self, original: Any, registry: Any, token: str, /, *args: Any) -> Any:
        began = perf_counter()
        try:
            return original(registry, token, *args)
        finally:
            self._in_python[token] = self._in_python.get(token, 0.0) + perf_counter() - began

    def _reading(self, iterator: Any) -> _Reading | None:
        if iterator not in self._readings:
            if (dataset := getattr(iterator, "_dataset", None)) is None:
                return None
            method, given = self.context.keras_call or ("", None)
            line, stages = self.context.line(), datasets.every_stage(dataset)
            use = self._uses.setdefault(
                (line, method, *map(datasets.label, stages)), Use(line, method)
            )
            use.dataset, use.given, use.iterators = dataset, given, use.iterators + 1
            self._readings[iterator] = _Reading(use)
        return self._readings[iterator]

    def _note(self, reading: _Reading, began: float, wait: float) -> None:
        use, now, cpu, calls = reading.use, perf_counter(), process_time(), self.context.model_calls
        use.elements, use.wait = use.elements + 1, use.wait + wait
        use.loop += now - (reading.ended or began)
        use.cpu += cpu - reading.cpu if reading.ended else 0.0
        use.steps += bool(reading.ended) and calls != reading.model_calls
        reading.ended, reading.cpu, reading.model_calls = now, cpu, calls

    def _next(self, original: Any, iterator: Any, /) -> Any:
        if not (is_eager() and (reading := self._reading(iterator))):
            return original(iterator)
        began = perf_counter()
        try:
            return original(iterator)
        finally:
            self._note(reading, began, perf_counter() - began)

    def around_step(self, call: Callable[[], Any], args: tuple[Any, ...]) -> Any:
        """Python cannot see a graph wait for an iterator, so TensorFlow's profiler samples that."""
        kind = private("data.ops.iterator_ops").OwnedIterator
        iterator = next((value for value in args if type(value) is kind), None)
        if iterator is None or not (reading := self._reading(iterator)):
            return call()
        use, began, done = reading.use, perf_counter(), list[tuple[Any, float]]()

        def timed() -> None:
            started = perf_counter()
            done.append((call(), perf_counter() - started))

        is_due = use.sampled < PROFILED_STEPS or self._profiling < SAMPLED_SHARE * use.loop
        if reading.ended and is_due and use.elements % 3 == 0:
            if (waited := tensorflow_ops.input_wait(tensorflow(), timed)) is not None:
                use.sampled += 1
                use.sampled_wait += min(waited, done[0][1])
                use.sampled_seconds += done[0][1]
            self._profiling += perf_counter() - began - (done[0][1] if done else 0.0)
        if not done:
            timed()
        use.in_graph += done[0][1] * bool(use.elements)
        self._note(reading, began, 0.0)
        return done[0][0]

    def _line_of(self, stage: Any, use: Use) -> Line:
        found = self._lines.get(stage, NOWHERE)
        return use.line if found == NOWHERE else found

    def facts(self, *, tries_remedies: bool) -> Iterator[Fact]:
        uses = [use for use in self._uses.values() if use.line != NOWHERE]
        if in_graphs := sum(use.waited - use.wait for use in uses):
            activities = self.context.activities
            moved = min(in_graphs, activities.get("model", 0.0))
            activities["model"] = activities.get("model", 0.0) - moved
            activities["input"] = activities.get("input", 0.0) + moved
        yield from input_mistakes.find(uses, self._line_of)
        for use in filter(input_limits.is_starved, uses):
            fact = input_limits.plain(use)
            with suppress(Exception):
                limits = input_limits.Limits(
                    use, self._line_of, self._in_python, self.context.frames
                )
                fact = limits.explained(fact, tries_remedies=tries_remedies)
            yield fact
