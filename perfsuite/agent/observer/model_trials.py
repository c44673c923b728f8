"""Trying other ways of running the real model on a real batch. Only a clone is trained."""

from __future__ import annotations

import importlib.util
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

from ..observations import ModelSpeed
from ..runtime import device, environment
from . import isolation, model_layers, trials, values
from .watching import tensorflow

FLOAT32 = "float32 in place of half precision"
HALF_TOLERANCE, WORTH_TELLING, WORTH_A_FINDING = 1e-2, 1.15, 1.3
LEAST_SECONDS = 2.0
"""Steady steps that took less in all are not worth a trial, unless they ran in half precision."""
TIMES_THE_BATCH, STEPS, TURNS = 4, 8, 3
Call = Callable[[], Any]


@dataclass(frozen=True)
class Subject:
    method: str
    seconds: float
    """The time that its steady steps took in the script."""
    batch: list[Any]
    deadline: float

    @property
    def trains(self) -> bool:
        return self.method in ("fit", "train_on_batch")


def _repeated(array: Any, times: int) -> Any:
    return None if array is None else sys.modules["numpy"].concatenate([array] * times)


class _Trials:
    def __init__(self, subject: Subject, model: Any) -> None:
        self._subject, self._model, self._inputs = subject, model, subject.batch[0]
        self._keras = sys.modules[
            values.package_of(next(k for k in type(model).__mro__ if k.__name__ == "Model"))
        ]
        # This graph shows that the model has no effects. tf-keras's `predict` counts its steps.
        self._expected = tensorflow().function(partial(model, training=False))(self._inputs)
        self._is_half = any("16" in str(layer.compute_dtype) for layer in model_layers.inner(model))

    def _clone(self, dtype: str | None = None, **options: Any) -> Any:
        """It has only Keras's own layers, so its graphs change nothing but its own weights."""
        model = self._model

        def copy(layer: Any) -> Any:
            if values.descends_from(layer, "Model"):
                return self._keras.models.clone_model(layer, clone_function=copy)
            return type(layer).from_config(layer.get_config() | ({"dtype": dtype} if dtype else {}))

        (clone := copy(model)).set_weights(model.get_weights())
        options = {"jit_compile": bool(model.jit_compile)} | options
        if self._subject.trains:
            optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
            options |= {
                "optimizer": type(optimizer).from_config(optimizer.get_config()),
                "loss": model.loss,
            }
        clone.compile(**options)
        return clone

    def _step(self, model: Any, times: int = 1) -> Call:
        inputs, targets = (_repeated(part, times) for part in self._subject.batch)
        return (
            partial(model.train_on_batch, inputs, targets)
            if self._subject.trains
            else partial(model.predict_on_batch, inputs)
        )

    def _loop(self, model: Any) -> Call:
        inputs, targets = (_repeated(part, STEPS) for part in self._subject.batch)
        given = {"batch_size": len(self._inputs), "verbose": 0}
        return (
            partial(model.fit, inputs, targets, **given)
            if self._subject.trains
            else partial(model.predict, inputs, **given)
        )

    def _require_equal(self, outputs: Any) -> None:
        if not trials.are_equal(
            self._expected, outputs, HALF_TOLERANCE if self._is_half else trials.TOLERANCE
        ):
            raise ValueError("the outputs differ")

    def _variant(self, way: Callable[[Any], Call], **options: Any) -> tuple[Call, Call, int]:
        clone, loops = self._clone(**options), way == self._loop
        # With several steps per execution, tf-keras cannot predict on one batch.
        predict = partial(clone.predict, verbose=0) if loops else clone.predict_on_batch
        self._require_equal(predict(self._inputs))
        return way(self._clone() if self._subject.trains or loops else self._model), way(clone), 1

    def _larger_batch(self) -> tuple[Call, Call, int]:
        larger, rows = self._step(self._model, TIMES_THE_BATCH), len(self._inputs)
        self._require_equal([output[:rows] for output in values.leaves(larger())])
        return self._step(self._model), larger, TIMES_THE_BATCH

    def _xla(self) -> tuple[Call, Call, int]:
        if self._subject.trains:
            return self._variant(self._step, jit_compile=True)
        tf, calls = tensorflow(), []
        for compiles in (False, True):
            graph = tf.function(
                partial(self._model, training=False), jit_compile=compiles, autograph=False
            )
            calls.append(partial(graph, tf.constant(self._inputs)))
        calls[0]()  # The plain graph is shown to have no effects first.
        self._require_equal(calls[1]())
        return calls[0], calls[1], 1

    def _litert(self) -> tuple[Call, Call, int]:
        tf = tensorflow()
        graph = tf.function(
            partial(self._model, training=False), autograph=False
        ).get_concrete_function(self._inputs)
        with isolation.at_full_speed():
            frozen = importlib.import_module(
                "tensorflow.python.framework.convert_to_constants"
            ).convert_variables_to_constants_v2(graph)
            content = tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert()
            runtime = importlib.import_module("ai_edge_litert.interpreter")
            interpreter = runtime.Interpreter(
                model_content=content, num_threads=environment.cores()
            )
            interpreter.allocate_tensors()

        def call() -> Any:
            with isolation.at_full_speed():
                interpreter.set_tensor(interpreter.get_input_details()[0]["index"], self._inputs)
                interpreter.invoke()
                return [
                    interpreter.get_tensor(out["index"]) for out in interpreter.get_output_details()
                ]

        self._require_equal(call())
        return self._step(self._model), call, 1

    def applicable(self) -> Iterator[tuple[str, Callable[[], tuple[Call, Call, int]]]]:
        subject, model, on_processor = self._subject, self._model, not device.gpus()
        if self._is_half and on_processor:
            yield FLOAT32, partial(self._variant, self._step, dtype="float32")
        if subject.seconds < LEAST_SECONDS:
            return
        if not subject.trains:
            yield f"a batch of {TIMES_THE_BATCH * len(self._inputs)}", self._larger_batch
        if not model.jit_compile:
            yield "XLA (jit_compile=True)", self._xla
        if (
            subject.method in ("fit", "predict")
            and int(getattr(model, "steps_per_execution", 1) or 1) == 1
        ):
            yield (
                f"steps_per_execution={STEPS}",
                partial(self._variant, self._loop, steps_per_execution=STEPS),
            )
        if not subject.trains and on_processor and importlib.util.find_spec("ai_edge_litert"):
            yield "LiteRT, which `perfsuite model` sets up", self._litert

    def layers(self) -> list[tuple[str, float]]:
        """Each layer's share of an eager call."""
        with isolation.at_full_speed():
            runs = [model_layers.counted(self._model, self._inputs) for _ in range(2)]
        seconds = [min(first.seconds, second.seconds) for first, second in zip(*runs)]
        return [
            (f"{layer.name} ({layer.kind})", own / sum(seconds))
            for layer, own in zip(runs[0], seconds)
        ]


def _speed_up(before: Call, after: Call, times: int) -> float:
    """A gain has to show in each of a few turns, and the smallest counts."""
    ratios: list[float] = []
    while len(ratios) < TURNS and min(ratios, default=math.inf) > WORTH_TELLING:
        ratios.append(times * trials.seconds_per_call(before) / trials.seconds_per_call(after))
    return min(ratios)


def run(subject: Subject, speed: ModelSpeed, model: Any) -> ModelSpeed:
    found, gains, others, untried = _Trials(subject, model), [], [], []
    speed = replace(speed, layers=found.layers())
    is_keras_alone = not any(map(model_layers.has_own_code, (model, *model_layers.inner(model))))
    for name, prepare in found.applicable():
        untried.append(name)
        if perf_counter() > subject.deadline and name != FLOAT32:
            continue
        with suppress(Exception, isolation.Refused), isolation.trusting_graphs(is_keras_alone):
            before, after, times = prepare()
            for call in (before, after):
                call()
            ratio = _speed_up(before, after, times)
            untried.pop()
            if ratio > WORTH_TELLING:
                gains.append((name, ratio, subject.seconds * (1 - 1 / ratio)))
            else:
                others.append(name)
    return replace(speed, trials=gains, without_gain=others, untried=untried)
