"""How fast the model itself runs, once it has been traced."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

from ..observations import Fact, ModelSpeed
from . import model_trials, trials, values
from .frames import NOWHERE, Line
from .keras_calls import USUAL_BATCH
from .model_trials import Subject
from .watching import Context, Steps, Watcher, is_eager, private

LEAST_SHARE = 0.25
"""This is of the time after importing and tracing. A model that takes less is not the cost."""
TRIAL_SECONDS, TRIAL_SHARE = 5.0, 0.15
"""No further trial begins after this long, or after this share of a longer run."""


@dataclass
class _Site:
    method: str
    line: Line
    model: Callable[[], Any]
    batch: Callable[[], Any] | None = None
    rows: int = 0
    steps: int = 0
    seconds: float = 0.0
    """Those of the steps that traced nothing."""


class ModelCost(Watcher):
    topic = "the model's own speed"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sites: dict[tuple[str, Line], _Site] = {}
        self._present: _Site | None = None
        self._policy, self._began, self._depth = NOWHERE, perf_counter(), 0

    def attach_to_keras(self, keras: Any) -> None:
        for name in ("fit", "train_on_batch", "evaluate", "predict", "predict_on_batch"):
            self.wrap(keras.Model, name, partial(self._call, name))
        for name in filter(
            partial(hasattr, keras.mixed_precision), ("set_global_policy", "set_dtype_policy")
        ):
            self.wrap(keras.mixed_precision, name, self._set_policy)

    def attach_to_tensorflow(self) -> None:
        functions = private("eager.polymorphic_function.polymorphic_function")
        self.wrap(functions.Function, "__call__", self._step)

    def _set_policy(self, /, *_: Any, **__: Any) -> Steps:
        self._policy = self.context.line()
        yield

    def _call(self, name: str, model: Any, /, *args: Any, **kwargs: Any) -> Steps:
        line, outer = self.context.line(), self._present
        site = self._sites.setdefault((name, line), _Site(name, line, values.weakly(model)))
        order = ("x", "batch_size") if name == "predict" else ("x", "y", "batch_size")
        site.model, given = values.weakly(model), dict(zip(order, args)) | kwargs
        if not site.batch and values.is_array(inputs := given.get("x")):
            size = given.get("batch_size") or USUAL_BATCH
            site.rows = len(given["x"]) if "batch" in name else min(size, len(given["x"]))
            parts: list[Any] = [inputs, given.get("y")]
            site.batch = values.kept(
                [p[: site.rows] if values.is_array(p) else None for p in parts]
            )
        self._present, self.context.on_batch = site, self._keep
        try:
            yield
        finally:
            self._present = outer

    def _keep(self, parts: list[Any]) -> None:
        if (site := self._present) and not site.batch and parts[0].shape.rank:
            site.rows, site.batch = (
                len(parts[0]),
                values.kept([*(p.numpy() for p in parts), None][:2]),
            )

    def _step(self, function: Any, /, *_: Any, **__: Any) -> Steps:
        if not ((site := self._present) and is_eager()) or self._depth:
            return
        traces, began, self._depth = function.experimental_get_tracing_count(), perf_counter(), 1
        try:
            yield
        finally:
            self._depth = 0
        if traces and traces == function.experimental_get_tracing_count():
            site.steps, site.seconds = site.steps + 1, site.seconds + perf_counter() - began

    def facts(self, *, tries_remedies: bool) -> Iterator[Fact]:
        activities = self.context.activities
        work = sum(activities.values()) - activities.get("importing", 0.0)
        tracing = activities.get("tracing", 0.0)
        site = max(self._sites.values(), key=lambda site: site.seconds, default=None)
        if not (site and site.rows and site.seconds):
            return
        # The work includes each first step, so the model's part of it must too.
        if not max(site.seconds, activities.get("model", 0.0)) > LEAST_SHARE * (work - tracing) > 0:
            return
        speed = ModelSpeed(
            *site.line, site.method, site.rows, site.steps * site.rows / site.seconds
        )
        if tries_remedies and site.batch:
            seconds = max(TRIAL_SECONDS, TRIAL_SHARE * (perf_counter() - self._began))
            subject = Subject(site.method, site.seconds, site.batch(), perf_counter() + seconds)
            speed = trials.tried(speed, partial(model_trials.run, subject), site.model)
        self.context.model_speed = speed
        for name, ratio, gain in speed.trials:
            if name == model_trials.FLOAT32 and ratio > model_trials.WORTH_A_FINDING:
                line = site.line if self._policy == NOWHERE else self._policy
                fact = Fact(
                    "half_precision",
                    "the model",
                    *line,
                    site.steps,
                    site.seconds,
                    "",
                    f"{ratio:.1f}",
                )
                yield replace(fact, gain=gain, is_measured=True)
