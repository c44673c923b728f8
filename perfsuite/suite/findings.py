"""What one run of the suite says about each of its questions. Unmeasured parts are left out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from perfsuite.report.text import duration
from perfsuite.results.saved_run import Measurement
from perfsuite.suite.leaders import fit_latency, is_tie, leaders

Run = Sequence[Measurement]

_SCIPY_STYLES = ("fft_per_filter", "fft_batched", "direct")


def select(run: Run, test: str, **params: Any) -> list[Measurement]:
    return [
        one
        for one in run
        if one.id.partition("[")[0].endswith(f"::{test}")
        and all(one.params.get(name) == value for name, value in params.items())
    ]


def by(param: str, run: Run) -> dict[Any, Measurement]:
    return {one.params[param]: one for one in run}


def _largest_data(run: Run, test: str) -> list[Measurement]:
    """A test's measurements on the full tier's data where there are any."""
    found = select(run, test)
    return [one for one in found if one.params["data"] != "small"] or found


def _fastest(field: Mapping[str, Measurement]) -> str:
    names = leaders(field)
    rate = f"{field[names[0]].extra_info['items_per_second']:,.0f} images/s"
    return f"{names[0]} ({rate})" + (f", tied with {', '.join(names[1:])}" if names[1:] else "")


def _speed_up(plain: Measurement, tuned: Measurement) -> str:
    return "a tie" if is_tie(plain, tuned) else f"{plain.per_item() / tuned.per_item():.1f}x"


def size_share(write: Measurement) -> float:
    return float(write.counts["bytes_on_disk"] / write.extra_info["nbytes"])


def _records(run: Run) -> Iterator[str]:
    reads = by("codec", select(_largest_data(run, "test_read"), "test_read", way="tuned"))
    reads.pop("jpeg", None)
    if len(reads) > 1:
        yield f"Fastest lossless codec to read: {_fastest(reads)}."
    writes = [one for one in _largest_data(run, "test_write") if one.params["codec"] != "jpeg"]
    if len(by("codec", writes)) > 1:
        smallest = min(writes, key=size_share)
        yield (
            f"Smallest lossless codec: {smallest.params['codec']}, written the "
            f"{smallest.params['way']} way ({size_share(smallest):.0%} of the raw pixels)."
        )
    for test, verb in (("test_write", "writing"), ("test_read", "reading")):
        found = _largest_data(run, test)
        plain, tuned = (by("codec", select(found, test, way=way)) for way in ("plain", "tuned"))
        if gains := [f"{c} {_speed_up(plain[c], tuned[c])}" for c in plain if c in tuned]:
            yield f"Tuned against plain {verb}: {', '.join(gains)}."


def _pipelines(run: Run) -> Iterator[str]:
    sources = by("source", _largest_data(run, "test_source"))
    sources.pop("cached", None)
    if len(sources) > 1:
        yield f"Fastest uncached source: {_fastest(sources)}."


def _winner(styles: Mapping[str, Measurement]) -> str | None:
    """Which library's best style is faster; None unless both were measured."""
    scipy = {name for name in styles if name in _SCIPY_STYLES}
    if not scipy or scipy == styles.keys():
        return None
    libraries = {"SciPy" if name in scipy else "TensorFlow" for name in leaders(styles)}
    return libraries.pop() if len(libraries) == 1 else "a tie"


def _winners(run: Run, test: str, along: str, **params: Any) -> str:
    """The winner along one parameter, as ranges: 'SciPy at 27, TensorFlow at 270 to 500'."""
    ranges: list[tuple[str, list[int]]] = []
    for value in sorted(by(along, select(run, test, **params))):
        if winner := _winner(by("style", select(run, test, **params, **{along: value}))):
            if not ranges or ranges[-1][0] != winner:
                ranges.append((winner, []))
            ranges[-1][1].append(value)
    return ", ".join(
        f"{winner} at {values[0]}" + (f" to {values[-1]}" if values[1:] else "")
        for winner, values in ranges
    )


def _kernels(run: Run) -> Iterator[str]:
    if winners := _winners(run, "test_conv_pool", "size"):
        yield f"Crossover by image size, 5x5 filters: {winners}."
    for size in sorted(by("size", select(run, "test_sweep"))):
        if winners := _winners(run, "test_sweep", "kernel", size=size):
            yield f"Crossover by filter size, {size} square: {winners}."
    styles = by("style", select(run, "test_conv_pool", size=500))
    if (loop := styles.pop("fft_per_filter", None)) and styles:
        best = leaders(styles)[0]
        yield f"At 500, {best} against the per-filter FFT loop: {_speed_up(loop, styles[best])}."


def _predict(run: Run) -> Iterator[str]:
    for test in ("test_classifier", "test_segmenter"):
        styles = by("style", select(run, test, batch_size=1))
        if not {"predict", "predict_on_batch"} <= styles.keys():
            continue
        predict, direct, best = styles["predict"], styles["predict_on_batch"], leaders(styles)[0]
        extra = duration(predict.median - direct.median)
        yield (
            f"predict's fixed cost on the {test.removeprefix('test_')}: "
            f"{'within noise' if is_tie(predict, direct) else f'{extra} a call'}; "
            f"{best} against predict: {_speed_up(predict, styles[best])}."
        )


def _latency(run: Run) -> Iterator[str]:
    for test, label in (("test_scaled", ""), ("test_dispatch_only", ", dispatch only")):
        for style in by("style", select(run, test)):
            if fit := fit_latency(select(run, test, style=style)):
                yield (
                    f"Latency of {style}{label}: {fit.fixed * 1e3:.1f} ms "
                    f"{fit.per_gflop * 1e3:+.1f} ms per GFLOP "
                    f"{fit.per_layer * 1e3:+.2f} ms per layer "
                    f"(R2 {fit.explained:.2f})."
                )
    if queued := select(run, "test_dispatch_only", style="function"):
        largest = max(queued, key=lambda one: one.counts["flops"])
        for whole in select(run, "test_scaled", **largest.params):
            missed = f"{1 - largest.median / whole.median:.0%} of the largest model's time"
            yield (
                "Dispatch-only timing of function leaves out "
                f"{'nothing beyond noise' if is_tie(largest, whole) else missed}."
            )


def answer_lines(run: Run) -> list[str]:
    topics = (_records, _pipelines, _kernels, _predict, _latency)
    return [line for topic in topics for line in topic(run)]
