"""Models and training steps that run op by op."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

from ..observations import OFTEN, Fact
from . import trials
from .frames import NOWHERE, Line
from .watching import Context, Watcher, is_eager, private, tensorflow

OP_SECONDS = 1e-4
"""About what eager mode adds to an op that is differentiated, forwards and backwards together."""
MOST_SAVED = 0.7
"""Of a step that could not be tried."""
MOST_CALLS_IN_STEP = 8
"""A step that calls models more often has a loop of its own, as an agent's episode does."""


@dataclass
class _Site:
    variant: str
    calls: int = 0
    seconds: float = 0.0
    ops: int = 0
    model: Any = None
    inputs: tuple[Any, ...] = ()
    trains: bool = False


class _State(threading.local):
    in_model = False
    step: tuple[Line, float] | None = None
    """Where and when the outermost tape began."""
    tape: int | None = None
    """The outermost one's id."""
    tapes = 0
    model_calls = 0
    model: tuple[Any, tuple[Any, ...]] | None = None
    last: _Site | None = None


class Eager(Watcher):
    topic = "eager execution"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sites: dict[Line, _Site] = {}
        self._state, self._ops, self._has_tensorflow = _State(), 0, False

    def attach_to_tensorflow(self) -> None:
        tape, wrap = private("eager.backprop").GradientTape, self.context.wrap
        wrap(tape, "__enter__", self._enter)
        wrap(tape, "__exit__", self._exit)
        wrap(tape, "gradient", self._gradient)
        wrap(type(private("framework.ops")._gradient_registry), "lookup", self._count_op)
        self._has_tensorflow = True

    def attach_to_keras(self, keras: Any) -> None:
        if keras.backend.backend() == "tensorflow":
            self.context.wrap(keras.Model, "__call__", self._call)
            optimizer = keras.optimizers.Optimizer
            for name in filter(partial(hasattr, optimizer), ("apply_gradients", "apply")):
                self.context.wrap(optimizer, name, self._apply)

    def _site(self, line: Line, variant: str) -> _Site:
        if tensorflow().config.functions_run_eagerly():
            variant = "forced"
        elif self.context.keras_call:
            variant = "run_eagerly"
        return self._sites.setdefault(line, _Site(variant))

    def _call(self, original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        state = self._state
        if state.in_model or not (self._has_tensorflow and is_eager()):
            return original(model, *args, **kwargs)
        state.in_model, began = True, perf_counter()
        try:
            result = original(model, *args, **kwargs)
        finally:
            state.in_model = False
        self.context.model_calls += 1
        if state.tapes:
            state.model, state.model_calls = state.model or (model, args), state.model_calls + 1
        elif hasattr((trials.leaves(result) or [None])[0], "_numpy"):
            site = self._site(self.context.line(), "model")
            # Its first call may build it.
            site.seconds += (perf_counter() - began) * (site.model is model)
            site.calls, site.model, site.inputs = site.calls + 1, model, args
            site.trains = any(value is not False for value in kwargs.values())
        return result

    def _enter(self, original: Any, tape: Any, /) -> Any:
        state = self._state
        if not state.tapes:
            state.step = (self.context.line(), perf_counter()) if is_eager() else None
            state.tape, state.model, state.model_calls = id(tape), None, 0
        state.tapes += 1
        return original(tape)

    def _exit(self, original: Any, /, *args: Any) -> Any:
        self._state.tapes = max(0, self._state.tapes - 1)
        return original(*args)

    def _count_op(self, original: Any, /, *args: Any) -> Any:
        self._ops += 1
        return original(*args)

    def _gradient(self, original: Any, tape: Any, /, *args: Any, **kwargs: Any) -> Any:
        state, ops = self._state, self._ops
        result = original(tape, *args, **kwargs)
        ends_step = not state.tapes or id(tape) == state.tape
        if state.step and ends_step and state.step[0] != NOWHERE:
            (line, began), state.step = state.step, None
            site = state.last = self._site(line, "step")
            site.seconds += (perf_counter() - began) * bool(site.calls)
            site.calls, site.ops, site.trains = site.calls + 1, site.ops + self._ops - ops, True
            site.model, site.inputs = state.model or (None, ())
            if state.model_calls > MOST_CALLS_IN_STEP and site.variant == "step":
                site.variant = "loop_in_step"
            self.context.model_calls += 1
        return result

    def _apply(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        site, self._state.last, began = self._state.last, None, perf_counter()
        result = original(*args, **kwargs)
        if site and site.calls > 1:
            site.seconds += perf_counter() - began
        return result

    def facts(self, *, tries_remedies: bool) -> Iterator[Fact]:
        for line, site in list(self._sites.items()):
            subject = "the training step" if site.ops else "the model"
            estimate = min(site.ops * OP_SECONDS, MOST_SAVED * site.seconds) if site.ops else None
            fact = Fact("eager_execution", subject, *line, site.calls, site.seconds, site.variant)
            fact = replace(fact, gain=estimate)
            can_try = site.model is not None and site.variant != "loop_in_step"
            if tries_remedies and site.calls >= 2 * OFTEN and can_try:
                with suppress(Exception):
                    fact = _tried(fact, site)
            yield fact


def _tried(fact: Fact, site: _Site) -> Fact:
    """A step is tried without its update and in inference mode, so its gain is an estimate."""
    tf, model = tensorflow(), site.model

    def forward(*inputs: Any) -> Any:
        return model(*inputs, training=False)

    def with_gradients(*inputs: Any) -> Any:
        with tf.GradientTape() as tape:
            outputs = forward(*inputs)
        return [outputs, *filter(tf.is_tensor, tape.gradient(outputs, model.trainable_variables))]

    work = with_gradients if site.ops else forward
    tf.config.run_functions_eagerly(False)
    compiled = tf.function(work, autograph=False)
    began = perf_counter()
    if not trials.is_harmless(compiled.get_concrete_function(*site.inputs)):
        return fact
    eager, graph = partial(work, *site.inputs), partial(compiled, *site.inputs)
    result, tracing = graph(), perf_counter() - began
    if not trials.are_equal(trials.leaves(eager())[0], trials.leaves(result)[0]):
        return fact
    saved = 1 - trials.seconds_per_call(graph) / trials.seconds_per_call(eager)
    # A whole step takes longer to trace than its gradients do.
    gain = max(0.0, saved * fact.seconds - tracing * (1 + bool(site.ops)))
    return replace(fact, gain=gain, is_measured=not site.trains)
