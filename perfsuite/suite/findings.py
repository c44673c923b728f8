"""What the suite's benchmarks, timed in turn, say about each of its questions."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from perfsuite.judge.ranking import Contest
from perfsuite.report.ranking import times
from perfsuite.report.text import figure
from perfsuite.results.ranking import Ranking
from perfsuite.results.saved_run import Measurement
from perfsuite.suite import latency
from perfsuite.suite.selecting import Run, by, function_of, select, size_share

LIMIT = 0.25
"""Under this, the order of two ways depends on the process and the machine, and is a tie."""
TIES = f"A tie means that this run shows no difference of {LIMIT:.0%}; a longer one might."

_SCIPY_STYLES = ("fft_per_filter", "fft_batched", "direct")
_COMMAND = "perfsuite rank -- --perf-tier=full -k"
_TOO_SMALL = {
    "test_read": ("which codec is fastest to read", "'test_read and vga and tuned'"),
    "test_source": ("which source feeds a model fastest", "'test_source and medium'"),
    "test_conv_pool": ("at which filter size FFT wins", "test_sweep"),
}


def is_asked_about(test_id: str, params: Mapping[str, Any]) -> bool:
    """Whether a finding needs this benchmark timed in turn with others."""
    test = function_of(test_id)
    return (
        test in ("test_read", "test_write", "test_conv_pool", "test_sweep", "test_scaled")
        or (test == "test_source" and params.get("data") == "medium")
        or (test in ("test_classifier", "test_segmenter") and params.get("batch_size") == 1)
    )


def _largest_data(run: Run, test: str) -> list[Measurement]:
    """A test's measurements on the full tier's data where there are any."""
    found = select(run, test)
    return [one for one in found if one.params["data"] == found[-1].params["data"]]


def _contest(field: Mapping[str, Measurement]) -> Contest:
    items = {name: one.extra_info.get("items") or 1 for name, one in field.items()}
    return Contest({n: [time / items[n] for time in field[n].rounds] for n in field}, LIMIT)


def _fastest(field: Mapping[str, Measurement]) -> str:
    names = sorted(_contest(field).leaders(), key=list(field).index)
    return f"a tie between {', '.join(names[:-1])} and {names[-1]}" if names[1:] else names[0]


def _speed_up(plain: Measurement, tuned: Measurement) -> str:
    contest = _contest({"plain": plain, "tuned": tuned})
    ratio = contest.ratio("plain", "tuned")
    if ratio.low is None or ratio.high is None:
        return "a tie"
    low, high = ratio.low, ratio.high
    words = "a tie" if len(contest.leaders()) == 2 or low <= 1 <= high else times(ratio.value)
    return f"{words} ({times(low)} to {times(high)})"


def _sizes(run: Run) -> Iterator[str]:
    writes = [one for one in _largest_data(run, "test_write") if one.params["codec"] != "jpeg"]
    if len(by("codec", writes)) > 1:
        smallest = min(writes, key=size_share)
        yield (
            f"Smallest lossless codec: {smallest.params['codec']}, written the "
            f"{smallest.params['way']} way ({size_share(smallest):.0%} of the raw pixels)."
        )


def _codecs(run: Run) -> Iterator[str]:
    """The smallest data would mostly rank the cost of starting an epoch."""
    reads = by("codec", select(run, "test_read", way="tuned", data="vga"))
    reads.pop("jpeg", None)
    if len(reads) > 1:
        yield f"Fastest lossless codec to read: {_fastest(reads)}."


def _records(run: Run) -> Iterator[str]:
    for test, verb in (("test_write", "writing"), ("test_read", "reading")):
        found = _largest_data(run, test)
        plain, tuned = (by("codec", select(found, test, way=way)) for way in ("plain", "tuned"))
        if gains := [f"{c} {_speed_up(plain[c], tuned[c])}" for c in plain if c in tuned]:
            yield f"Tuned against plain {verb}: {', '.join(gains)}."


def _pipelines(run: Run) -> Iterator[str]:
    """The smallest data would rank the cost of starting an epoch."""
    sources = by("source", _largest_data(run, "test_source"))
    sources.pop("cached", None)
    if len(sources) > 1 and all(one.params["data"] != "small" for one in sources.values()):
        yield f"Fastest uncached source: {_fastest(sources)}."


def _winner(styles: Mapping[str, Measurement]) -> str | None:
    """Which library's best style is faster; None unless both were measured."""
    scipy = {name for name in styles if name in _SCIPY_STYLES}
    if not scipy or scipy == styles.keys():
        return None
    order = _contest(styles).order
    best = {
        "SciPy": next(styles[name] for name in order if name in scipy),
        "TensorFlow": next(styles[name] for name in order if name not in scipy),
    }
    leaders = _contest(best).leaders()
    return "a tie" if leaders[1:] else leaders[0]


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
    if {"xla", "fft_per_filter"} <= styles.keys():
        gain = _speed_up(styles["fft_per_filter"], styles["xla"])
        yield f"At 500, XLA against the per-filter FFT loop: {gain}."


def _predict(run: Run) -> Iterator[str]:
    for test in ("test_classifier", "test_segmenter"):
        styles = by("style", select(run, test, batch_size=1))
        if {"predict", "predict_on_batch"} <= styles.keys():
            yield (
                f"Fastest call of the {test.removeprefix('test_')}: {_fastest(styles)}. "
                "predict_on_batch against predict: "
                f"{_speed_up(styles['predict'], styles['predict_on_batch'])}."
            )


def _latency(run: Run) -> Iterator[str]:
    for style in by("style", select(run, "test_scaled")):
        terms = latency.fit(select(run, "test_scaled", style=style)).items()
        known = [f"{figure(1e3 * s.low)} to {figure(1e3 * s.high)} ms {n}" for n, s in terms if s]
        if known:
            yield f"Latency of {style}: {', '.join(known)}."


def _unanswered(run: Run) -> Iterator[str]:
    timed = [one for one in run if one.rounds]
    answered = {
        "test_read": any(_codecs(timed)),
        "test_source": any(_pipelines(timed)),
        "test_conv_pool": select(timed, "test_sweep"),
    }
    for test, (question, selection) in _TOO_SMALL.items():
        if select(run, test) and not answered[test]:
            yield f"This run cannot say {question}. This can: {_COMMAND} {selection}"


def answer_lines(run: Run) -> list[str]:
    """Only what was timed in turn, and so has `rounds`, is compared."""
    timed = [one for one in run if one.rounds]
    compared = (
        topic(timed) for topic in (_codecs, _records, _pipelines, _kernels, _predict, _latency)
    )
    lines = [line for lines in (_sizes(run), *compared) for line in lines]
    return [*lines, *[TIES] * any("a tie" in line for line in lines), *_unanswered(run)]


def measurements(ranking: Ranking) -> list[Measurement]:
    found = []
    for group in ranking.groups:
        for way in sorted(group.benchmarks, key=lambda way: way.id):
            scale = way.extra_info["items"] if group.per_item else 1
            rounds = [time * scale for time in way.times]
            stats = {"median": way.time * scale}
            found.append(Measurement(way.id, stats, way.params, way.extra_info, rounds))
    return found


def of_ranking(ranking: Ranking) -> list[str]:
    # Another project's test may share a name with the suite's, and nothing else.
    with suppress(LookupError, TypeError, ValueError, ArithmeticError):
        if all(
            g.name.startswith(("records:", "kernels:", "inference:", "pipelines:"))
            for g in ranking.groups
        ):
            return answer_lines(measurements(ranking))
    return []
