"""Timing a tf.data pipeline stage by stage, by timing each of its beginnings."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from perfsuite.errors import PerfsuiteError
from perfsuite.readers import datasets
from perfsuite.runtime import device
from perfsuite.runtime.warmup import timed, warm_up
from perfsuite.workloads import inference

GROUP = 8
_RESIZING = ("Filter", "FlatMap", "Interleave", "ParallelInterleave", "Unbatch", "Window", "Shard")
_REMEDIES = {
    "Map": "pass num_parallel_calls, or batch before it",
    "ParallelMap": "batch before it, or cache after it if nothing before is random",
    "Interleave": "pass num_parallel_calls",
    "FlatMap": "if it is from_generator, which holds Python's lock, read TFRecords instead",
    "TFRecord": "pass num_parallel_reads, or use a lighter compression",
}


@dataclass(frozen=True)
class Stage:
    name: str
    seconds: float
    """What it adds to each element of the whole pipeline."""
    cached: bool
    """Paid in the first epoch only."""


@dataclass(frozen=True)
class DatasetProfile:
    stages: tuple[Stage, ...]
    input_seconds: float
    model_seconds: float | None

    @property
    def slowest(self) -> Stage:
        return max(self.stages, key=lambda stage: (not stage.cached, stage.seconds))

    @property
    def limit(self) -> str | None:
        """`input` or `model`; None without a model."""
        if self.model_seconds is None:
            return None
        return "input" if self.input_seconds > self.model_seconds else "model"

    def __str__(self) -> str:
        lines = [
            f"{1e3 * one.seconds:10.3f} ms  {one.name}" + " (first epoch only)" * one.cached
            for one in self.stages
        ]
        remedy = _REMEDIES.get(self.slowest.name.partition("(")[0])
        lines.append(f"The slowest stage is {self.slowest.name}{f': {remedy}' if remedy else ''}.")
        lines.append(f"The input takes {1e3 * self.input_seconds:,.3f} ms an element.")
        if self.model_seconds is not None:
            model = f"The model takes {1e3 * self.model_seconds:,.3f} ms"
            lines.append(f"{model}, so the {self.limit} is the limit.")
        return "\n".join(lines)


def _pace(dataset: Any, seconds: float, *, as_built: bool) -> tuple[float, int | None]:
    """Seconds an element once it flows, and the elements in an epoch if one ended."""
    options = tf.data.Options()
    # The optimiser fuses and parallelises stages, which would move one's cost into another.
    options.experimental_optimization.apply_default_optimizations = False
    nothing = tf.autograph.experimental.do_not_convert(lambda *_: 0)
    source = dataset if as_built else dataset.map(nothing).batch(GROUP).with_options(options)
    marks: list[tuple[float, int]] = [(time.perf_counter(), 0)]
    length, settled = None, 1
    while True:
        for group in source:
            marks.append((time.perf_counter(), marks[-1][1] + (1 if as_built else len(group))))
            if len(marks) > settled + 2 and marks[-1][0] - marks[settled][0] > seconds:
                (start, before), (end, after) = marks[settled], marks[-1]
                return (end - start) / (after - before), length
        if not marks[-1][1]:
            raise PerfsuiteError("the dataset yields nothing; check its file pattern")
        if length is None:
            length, settled = marks[-1][1], len(marks) - 1


def _label(stage: Any) -> str:
    function = datasets.function_of(stage)
    return datasets.name_of(stage) + (f"({function})" if function else "")


def _taken(stage: Any, made: int | None, source: Any, given: int | None) -> float | None:
    """How many elements `stage` takes for each that it yields, if that can be known."""
    name = datasets.name_of(stage)
    if size := datasets.batch_size_of(stage):
        return given / made if given and made else size
    if name not in _RESIZING and "Window" not in name:
        return 1
    made, given = made or int(stage.cardinality()), given or int(source.cardinality())
    return given / made if min(given, made) > 0 else None


def _stages(dataset: Any, seconds: float) -> list[Stage]:
    chain = [one for one in datasets.stages(dataset) if datasets.name_of(one) != "Options"]
    paces = [_pace(one, seconds, as_built=False) for one in chain]
    found: list[Stage] = []
    share, cached = 1.0, False
    for index in reversed(range(len(chain))):
        stage, (pace, length) = chain[index], paces[index]
        taken = _taken(stage, length, chain[index - 1], paces[index - 1][1]) if index else None
        if taken is None:
            # Without the ratio, the stages before this one cannot be told from it.
            return [
                Stage(" + ".join(map(_label, chain[: index + 1])), share * pace, cached),
                *found,
            ]
        found.insert(
            0, Stage(_label(stage), share * max(0, pace - taken * paces[index - 1][0]), cached)
        )
        share, cached = share * taken, cached or datasets.name_of(stage) == "Cache"
    return found


def profile(dataset: Any, model: Callable[[Any], Any] | None, seconds: float) -> DatasetProfile:
    if not isinstance(dataset, tf.data.Dataset):
        raise PerfsuiteError(f"a {type(dataset).__name__} has no stages; pass a tf.data.Dataset")
    stages, whole = _stages(dataset, seconds), _pace(dataset, seconds, as_built=True)[0]
    if model is None:
        return DatasetProfile(tuple(stages), whole, None)
    element = next(iter(dataset))
    if hasattr(model, "predict_on_batch"):
        element = element[0] if isinstance(element, tuple) else element
        if len(getattr(model, "inputs", ())) < 2:
            element = datasets.image_of(element)
        model = inference.caller(model, "function")
    step = model

    def call() -> None:
        step(element)
        device.sync()

    count = max(3, round(seconds / warm_up(lambda: timed(call)).last_call))
    return DatasetProfile(tuple(stages), whole, sum(timed(call) for _ in range(count)) / count)
