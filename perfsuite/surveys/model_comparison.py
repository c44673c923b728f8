"""`perfsuite model` on several files: which is fastest, and how far their outputs differ."""

import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from perfsuite.checks.models import outputs_differ
from perfsuite.errors import PerfsuiteError
from perfsuite.judge.ranking import Contest
from perfsuite.readers import model_files, model_inputs
from perfsuite.readers.loaded_model import Loaded, briefly
from perfsuite.results.finding import Finding, Tick
from perfsuite.results.survey import Difference, ModelComparison, ModelFile, ModelRank
from perfsuite.runtime.warmup import timed
from perfsuite.surveys.model import MAX_CALLS, SECONDS_A_BATCH_SIZE
from perfsuite.surveys.recommendation import LIMIT
from perfsuite.workloads import inference

_NEVER_FASTEST = ("call", "predict")
_CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


@dataclass
class _Way:
    path: str
    style: str
    call: Any
    outputs: list[Any]
    times: list[float] = field(default_factory=list)


def _layouts(array: Any) -> Iterator[Any]:
    yield array
    if array.ndim == 4:
        yield from (array.transpose(axes) for axes in (_CHANNELS_FIRST, _CHANNELS_LAST))


def _fitted(path: str, model: Loaded, arrays: list[Any]) -> list[Any]:
    """The first model's batch, in this one's order, layout and types."""
    left, fitted = list(arrays), []
    for one in model.inputs:
        fits = ((n, a) for n, array in enumerate(left) for a in _layouts(array) if one.takes(a))
        if not (found := next(fits, None)):
            given = "; ".join(f"{'x'.join(map(str, a.shape))} {a.dtype}" for a in arrays)
            raise PerfsuiteError(
                f"{path} takes {one.name} shaped {one.shape}, and the first model was given "
                f"{given}; make them agree with --shape and --batch, or time each file alone"
            )
        del left[found[0]]
        fitted.append(np.array(found[1], object if one.dtype == "string" else one.dtype, order="C"))
    return fitted


def difference(expected: Sequence[Any], actual: Sequence[Any]) -> Difference | None:
    """Converters reorder outputs, so each is set against the nearest of its shape."""
    left, pairs = [one for one in actual if one.dtype.kind not in "OSU"], []
    for one in (a.astype(np.float64) for a in expected if a.dtype.kind not in "OSU" and a.size):
        fits = [(n, a) for n, b in enumerate(left) for a in _layouts(b) if a.shape == one.shape]
        if not fits:
            return None
        gaps = [(float(np.abs(one - other).max()), n, other) for n, other in fits]
        gap, index, nearest = min(gaps, key=lambda found: found[0])
        if not np.isfinite(gap):
            return None
        del left[index]
        pairs.append((gap, one, nearest))
    if not pairs:
        return None
    scores = [(a, b) for _, a, b in pairs if a.ndim > 1 and a.shape[-1] > 1]
    return Difference(
        max(gap for gap, _, _ in pairs),
        max(gap / (float(np.abs(one).max()) or 1.0) for gap, one, _ in pairs),
        min((float(np.mean(a.argmax(-1) == b.argmax(-1))) for a, b in scores), default=None),
    )


def _ways(path: str, model: Loaded, arrays: list[Any], findings: list[Finding]) -> list[_Way]:
    ways: list[_Way] = []
    for name, style in model.styles.items():
        if name in _NEVER_FASTEST:
            continue
        call = partial(lambda style: inference.fetched(style(arrays)), style)
        try:
            way = _Way(path, name, call, call())
        except Exception as error:
            findings.append(Finding("failed", f"{name} fails: {briefly(error)}", path, "note"))
            continue
        if not ways or not outputs_differ(ways[0].outputs, way.outputs):
            ways.append(way)
    return ways


def _in_turn(ways: list[_Way], seconds: float) -> None:
    rng, end = random.Random(0), time.monotonic() + seconds
    for way in ways:
        way.times = []
    for turn in range(MAX_CALLS):
        for way in rng.sample(ways, len(ways)):
            way.times.append(timed(way.call))
        if turn >= 2 and time.monotonic() > end:
            break


def _ranks(by_file: dict[str, list[_Way]], size: int, seconds: float) -> Iterator[ModelRank]:
    """Styles are chosen on calls of their own, so that a lucky one does not flatter its file."""
    _in_turn([way for ways in by_file.values() for way in ways], seconds / 3)
    best = {
        path: min(ways, key=lambda way: statistics.median(way.times))
        for path, ways in by_file.items()
        if ways
    }
    _in_turn(list(best.values()), 2 * seconds / 3)
    reference = next(iter(by_file.values()))[0].outputs
    for one in Contest({path: way.times for path, way in best.items()}, LIMIT).standings():
        way, ratio = best[one.name], one.ratio
        figures = (statistics.median(way.times), ratio.value, ratio.low, ratio.high)
        gap = difference(reference, way.outputs)
        yield ModelRank(one.name, way.style, size, one.rank, *figures, one.tie, gap)


def _bytes(path: Path) -> int:
    return sum(one.stat().st_size for one in (path, *path.rglob("*")) if one.is_file())


def compare(
    paths: Sequence[str],
    tick: Tick,
    *,
    budget: float,
    sizes: Sequence[int],
    shapes: Sequence[str],
    imports: Sequence[str],
    safe: bool,
) -> ModelComparison:
    custom, deadline = model_files.custom_objects(imports), time.monotonic() + budget
    models, files, findings, ranks = {}, [], [], list[ModelRank]()
    for done, path in enumerate(paths):
        tick("loading", done, len(paths))
        start = time.monotonic()
        models[path] = model = model_files.load(path, custom, safe=safe)
        files.append(ModelFile(path, _bytes(Path(path)), time.monotonic() - start))
        findings += [Finding(kind, message, path, "note") for kind, message in model.notes]
    inputs, _ = model_inputs.settle(models[paths[0]].inputs, shapes)
    usable = model_inputs.batch_sizes(sizes, inputs, [i for m in models.values() for i in m.inputs])
    if set(usable) != set(sizes):
        allowed = f"their inputs allow batches of {', '.join(map(str, usable))}"
        findings.append(Finding("batch_size", allowed, "", "note"))
    for done, size in enumerate(usable):
        tick("batch sizes", done, len(usable))
        if ranks and time.monotonic() > deadline:
            findings.append(
                Finding("no_time", f"no time for batch {size}; raise --budget", "", "note")
            )
            continue
        arrays = [one.batch(size) for one in inputs]
        by_file = {p: _ways(p, m, _fitted(p, m, arrays), findings) for p, m in models.items()}
        if not by_file[paths[0]]:
            why = next(one.message for one in findings if one.kind == "failed")
            raise PerfsuiteError(f"cannot call {paths[0]} ({why}); time it alone to learn more")
        share = (deadline - time.monotonic()) / (len(usable) - done)
        ranks += _ranks(by_file, size, min(SECONDS_A_BATCH_SIZE, share / 2))
    return ModelComparison(files, list(map(str, inputs)), ranks, list(dict.fromkeys(findings)))
