"""Keras's `fit`, `evaluate` and `predict`: what they are given, and how often."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

from ..observations import OFTEN, Fact
from . import trials
from .frames import Line
from .watching import Context, Watcher, tensorflow

USUAL_BATCH = 32
CAST_SAMPLE = 2_000_000
"""Values, on which a cast is timed."""
CLEARLY_BETTER = 1.1
"""`predict_on_batch` takes no other edit, so another way must save this much more."""
PASSES_IN_STEP = 4
"""A generous count of the forward passes that one training step costs."""


@dataclass
class _Loop:
    calls: int = 0
    seconds: float = 0.0
    model: Any = None
    batch: Any = None


@dataclass
class _Doubles:
    calls: int = 0
    values: int = 0
    sample: Any = None


def _rows(batch: Any) -> int | None:
    shape = getattr((trials.leaves(batch) or [None])[0], "shape", None)
    return int(shape[0]) if shape is not None and len(shape) and shape[0] else None


def _is_one_plain_epoch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether `train_on_batch` could take the place of this call of `fit`."""
    others = kwargs.keys() - {
        "x",
        "y",
        "batch_size",
        "epochs",
        "verbose",
        "shuffle",
        "sample_weight",
    }
    return len(args) <= 2 and kwargs.get("epochs", 1) == 1 and not others


def _is_stateful(model: Any) -> bool:
    return any(getattr(layer, "stateful", False) for layer in model._flatten_layers())


class KerasCalls(Watcher):
    topic = "Keras's fit and predict"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._loops: dict[tuple[str, Line], _Loop] = {}
        self._doubles: dict[Line, _Doubles] = {}
        self._traced = {name: weakref.WeakSet[Any]() for name in ("fit", "predict")}

    def attach_to_keras(self, keras: Any) -> None:
        for name in ("fit", "evaluate", "predict"):
            self.context.wrap(keras.Model, name, partial(self._call, name))

    def _call(self, name: str, original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        context, given = self.context, args[0] if args else kwargs.get("x")
        outer, context.keras_call = context.keras_call, (name, given)
        began = perf_counter()
        try:
            result = original(model, *args, **kwargs)
        finally:
            context.keras_call = outer
        seconds = perf_counter() - began
        with suppress(Exception):
            self._note_doubles(model, given)
            if name == "predict":
                size = args[1] if args[1:] else kwargs.get("batch_size")
                self._note_call(name, model, given, size or USUAL_BATCH, seconds)
            elif name == "fit" and _is_one_plain_epoch(args, kwargs):
                self._note_call(
                    name, model, given, kwargs.get("batch_size") or USUAL_BATCH, seconds
                )
        return result

    def _note_doubles(self, model: Any, given: Any) -> None:
        is_array = type(given).__name__ == "ndarray"
        if is_array and given.dtype == "float64" and model.compute_dtype != "float64":
            found = self._doubles.setdefault(self.context.line(), _Doubles())
            found.calls, found.values = found.calls + 1, found.values + given.size
            if found.sample is None:
                found.sample = given.flat[:CAST_SAMPLE]

    def _note_call(self, name: str, model: Any, batch: Any, size: int, seconds: float) -> None:
        """A model's first call traces it, which any way of calling would."""
        if (_rows(batch) or size + 1) <= size and model in self._traced[name]:
            loop = self._loops.setdefault((name, self.context.line()), _Loop())
            loop.calls, loop.seconds = loop.calls + 1, loop.seconds + seconds
            loop.model, loop.batch = model, batch
        self._traced[name].add(model)

    def facts(self, *, tries_remedies: bool) -> Iterator[Fact]:
        for (name, line), loop in list(self._loops.items()):
            rows = str(_rows(loop.batch))
            fact = Fact(f"{name}_in_loop", name, *line, loop.calls, loop.seconds, "", rows)
            if tries_remedies and loop.calls >= OFTEN:
                with suppress(Exception):
                    fact = (_estimated if name == "fit" else _tried)(fact, loop.model, loop.batch)
            yield fact
        for line, doubles in list(self._doubles.items()):
            cast = trials.first_call(partial(doubles.sample.astype, "float32"))[1]
            seconds = cast * doubles.values / max(1, doubles.sample.size)
            yield Fact("float64_input", "the input", *line, doubles.calls, seconds, gain=seconds)


def _estimated(fact: Fact, model: Any, batch: Any) -> Fact:
    """A training step would change the weights, so its cost is judged by a forward pass."""
    if _is_stateful(model):
        return fact
    forward = trials.seconds_per_call(partial(model.predict_on_batch, batch))
    return replace(fact, gain=max(0.0, fact.seconds - fact.count * PASSES_IN_STEP * forward))


def _tried(fact: Fact, model: Any, batch: Any) -> Fact:
    ways: dict[str, Callable[[], Any]] = {"on_batch": partial(model.predict_on_batch, batch)}
    if _is_stateful(model):
        return fact
    with suppress(Exception):
        compiled = tensorflow().function(lambda x: model(x, training=False))
        if trials.is_harmless(compiled.get_concrete_function(batch)):
            ways["function"] = partial(compiled, batch)
    predict = partial(model.predict, batch, verbose=0)
    expected, before = predict(), min(trials.seconds_per_call(predict), fact.seconds / fact.count)
    for variant, way in ways.items():
        with suppress(Exception):
            result, tracing = trials.first_call(way)
            gain = max(0.0, fact.count * (before - trials.seconds_per_call(way)) - tracing)
            is_better = fact.gain is None or gain > CLEARLY_BETTER * fact.gain
            if is_better and trials.are_equal(expected, result):
                fact = replace(fact, variant=variant, gain=gain, is_measured=True)
    return fact
