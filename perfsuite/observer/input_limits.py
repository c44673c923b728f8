"""The stage that limits an input for which training waits, and what each remedy would gain."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..observations import OFTEN, Fact
from ..runtime import environment
from . import datasets, stage_timing, trials
from .frames import NOWHERE, Frames
from .input_use import LineOf, Use
from .stage_timing import Cost
from .watching import private, tensorflow, unwrapped

LEAST_SHARE = 0.1
"""Of a loop's time. Even a ready element takes a moment to fetch."""
STARVED_SHARE = 1 / 3
"""The same, for a pipeline that no remedy was found for."""
SAMPLE = 32
"""Elements, on which a stage is tried."""
CACHE_BYTES = 2e9

Remedy = tuple[str, float, bool]
"""Its variant, its gain and whether that was measured."""


def is_starved(use: Use) -> bool:
    """Keras's own pipeline around an array has nothing that the user could change."""
    is_array = use.method and not hasattr(use.given, "element_spec") and not _python_source(use)
    return not is_array and use.steps >= OFTEN and use.waited > LEAST_SHARE * use.loop


def _python_source(use: Use) -> str:
    if hasattr(use.given, "on_epoch_end"):
        return "py_dataset"
    return "generator" if hasattr(use.given, "__next__") else ""


def plain(use: Use) -> Fact:
    return Fact("input_bound", "the input", *use.line, use.elements, use.waited, "unknown")


def _safe_beginning(chain: Sequence[Any]) -> Any:
    """The longest beginning of the pipeline that may be read again."""
    found = None
    for stage in chain:
        joined = datasets.every_stage(stage) if stage is chain[0] else [stage]
        if not all(map(datasets.may_run_again, joined)):
            break
        found = stage
    return found


class Limits:
    def __init__(
        self, use: Use, line_of: LineOf, in_python: Mapping[str, float], frames: Frames
    ) -> None:
        self._use, self._line_of, self._in_python, self._frames = use, line_of, in_python, frames
        # With every processor busy already, moving work between threads gains nothing.
        self._idle = max(0.0, use.loop - use.cpu / environment.cores())

    def _of_keras_source(self, fact: Fact, variant: str) -> Fact:
        given = self._use.given
        code = getattr(given, "gi_code", None)
        line = self._frames.definition(getattr(type(given), "__getitem__", None))
        if code and (path := self._frames.own_path(code)):
            line = path, code.co_firstlineno
        name = code.co_name if code else type(given).__name__
        path, number = self._use.line if line == NOWHERE else line
        return replace(fact, subject=name, path=path, line=number, variant=variant)

    def _at(self, fact: Fact, stage: Any, variant: str) -> Fact:
        path, line = self._line_of(stage, self._use)
        return replace(fact, subject=datasets.label(stage), path=path, line=line, variant=variant)

    def _of_python(self, fact: Fact) -> Fact | None:
        """The user's Python may do anything, so it is timed as it runs and never run again."""
        tokens = {s: datasets.python_tokens(s) for s in datasets.every_stage(self._use.dataset)}
        costs = {s: sum(self._in_python.get(t, 0.0) for t in found) for s, found in tokens.items()}
        stage = max(costs, key=costs.__getitem__)
        if costs[stage] < fact.seconds / 2:
            return None
        if "Map" not in datasets.name_of(stage) or datasets.function_of(stage) == "flat_map_fn":
            return replace(self._at(fact, stage, "generator"), subject="from_generator")
        token = max(tokens[stage], key=lambda token: self._in_python.get(token, 0.0))
        function = private("ops.script_ops")._py_funcs._funcs.get(token)
        name = getattr(unwrapped(getattr(function, "_func", function)), "__name__", "")
        variant = "python_in_parallel_map" if datasets.is_parallel(stage) else "python_in_map"
        return replace(self._at(fact, stage, variant), detail=name)

    def _parallel(self, cost: Cost, share: float) -> Iterator[Remedy]:
        stage, tf = cost.stage, tensorflow()
        if datasets.name_of(stage) not in ("Map", "Interleave", "FlatMap"):
            return
        sample = datasets.inputs(stage)[0].take(SAMPLE).cache()
        for _ in sample:
            pass
        function = datasets.python_function(stage)
        if datasets.name_of(stage) == "Map":
            ways = [sample.map(function), sample.map(function, tf.data.AUTOTUNE)]
        else:
            lengths = [int(getattr(stage, name, 1)) for name in ("_cycle_length", "_block_length")]
            cycle = lengths[0] if lengths[0] > 1 else min(4, os.cpu_count() or 1)
            ways = [
                sample.interleave(function, *lengths),
                sample.interleave(function, cycle, lengths[1], tf.data.AUTOTUNE),
            ]
        firsts = [list(way.take(4)) for way in ways]
        is_equal = not datasets.is_random(stage) and trials.are_equal(*firsts)
        serial, parallel = (stage_timing.pace(way.repeat(), 2 * trials.SECONDS) for way in ways)
        gain = self._use.waited * share * (1 - parallel / serial)
        variant = "parallel_map" if datasets.name_of(stage) == "Map" else "parallel_read"
        yield variant, min(gain, self._idle), is_equal

    def _cache(self, costs: Sequence[Cost], index: int) -> Iterator[Remedy]:
        """The cache goes after the limiting stage, where everything up to it is repeatable."""
        stage, upstream = costs[index].stage, datasets.every_stage(costs[index].stage)
        count = int(stage.cardinality())
        if count <= 0 or any(
            datasets.is_random(s) or "Cache" in datasets.name_of(s) for s in upstream
        ):
            return
        sample = stage.take(SAMPLE).cache()
        first, again = list(sample), list(sample)
        size = sum(map(_bytes, trials.leaves(first))) / len(first) * count
        passes = self._use.elements * costs[index].per_element / count
        if size > CACHE_BYTES or passes < 1.5:
            return
        whole = sum(cost.seconds for cost in costs)
        cached = stage_timing.pace(sample.repeat(), trials.SECONDS / 2) * costs[index].per_element
        share = max(0.0, sum(cost.seconds for cost in costs[: index + 1]) - cached) / whole
        gain = self._use.waited * share * (1 - 1 / passes)
        if any(map(datasets.reshuffles, upstream)):
            yield "cache_and_shuffle", gain, False
        else:
            yield "cache", gain, trials.are_equal(list(stage.take(SAMPLE)), again)

    def _prefetch(self, dataset: Any) -> Iterator[Remedy]:
        """tf.data may have added one by itself, and then the wait is no longer than it must be."""
        use = self._use
        if "Prefetch" not in map(datasets.name_of, datasets.stages(dataset)[-2:]):
            alone = stage_timing.pace(dataset, 2 * trials.SECONDS) * use.elements
            needed = max(0.0, alone - (use.loop - use.waited))
            yield "prefetch", min(use.waited - needed, use.loop - use.waited, self._idle), False

    def _tried(self, fact: Fact) -> Fact:
        dataset = self._use.dataset
        if (safe := _safe_beginning(datasets.stages(dataset))) is None:
            return fact
        costs = stage_timing.costs(safe, trials.SECONDS)
        index = max(range(len(costs)), key=lambda i: (not costs[i].is_cached, costs[i].seconds))
        if costs[index].is_cached or sum(c.seconds for c in costs if not c.is_cached) < _tenth(
            costs
        ):
            index = max(range(len(costs)), key=lambda i: costs[i].seconds)
        share = costs[index].seconds / (sum(cost.seconds for cost in costs) or math.inf)
        remedies = list(self._parallel(costs[index], share))
        if safe is dataset:
            remedies += [*self._cache(costs, index), *self._prefetch(dataset)]
        variant, gain, is_measured = max(remedies, key=lambda r: r[1], default=("", 0.0, False))
        if gain > LEAST_SHARE * fact.seconds:
            found = self._at(fact, costs[index].stage, variant)
            is_serial = datasets.name_of(costs[index].stage) == "Map"
            found = (
                replace(found, variant=f"serial_{variant}")
                if is_serial and "cache" in variant
                else found
            )
            return replace(found, gain=gain, is_measured=is_measured and safe is dataset)
        variant = "first_epoch" if costs[index].is_cached else "heavy"
        return self._at(fact, costs[index].stage, variant)

    def explained(self, fact: Fact, *, tries_remedies: bool) -> Fact:
        if variant := _python_source(self._use):
            fact = self._of_keras_source(fact, variant)
        elif found := self._of_python(fact):
            fact = found
        elif tries_remedies:
            fact = self._tried(fact)
        is_minor = fact.gain is None and fact.seconds < STARVED_SHARE * self._use.loop
        return replace(fact, gain=0.0) if is_minor or fact.variant == "first_epoch" else fact


def _tenth(costs: Sequence[Cost]) -> float:
    return sum(cost.seconds for cost in costs) / 10


def _bytes(tensor: Any) -> int:
    array = tensor.numpy()
    if tensor.dtype != "string":
        return int(array.nbytes)
    return len(array) if isinstance(array, bytes) else sum(map(len, array.flat))
