"""Measuring one commit: the benchmarks that it reaches, each against its own reference."""

import hashlib
import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perfsuite.errors import NothingSelectedError, PerfsuiteError
from perfsuite.gate import compare
from perfsuite.gate.reach.benchmark_source import SourceHashes
from perfsuite.judge import verdicts
from perfsuite.results.gate_result import Benchmark, Result
from perfsuite.results.history_notes import Reading, Visit
from perfsuite.studies.revisions import Comparer
from perfsuite.worker import environment

MOST_PAIRS = 5
GONE = "it is gone"


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def _machine() -> str:
    name = platform.processor()
    with suppress(OSError, TypeError):
        name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]  # type: ignore[index]
    return f"{platform.system()}, {name or platform.machine()}, {environment.cores()} cores"


@dataclass(frozen=True)
class _Look:
    sources: Mapping[str, str]
    """Of the benchmarks that ran."""
    reached: set[str]
    result: Result


def _look(comparer: Comparer, since: str, commit: str) -> _Look:
    """The commit's tests run once, and nothing is timed."""
    with compare.opened(
        comparer.request(since, commit, base_is_head=since == commit)
    ) as comparison:
        comparison.collect()
        comparison.run_tests()
        result, runs = comparison.result(), comparison.heads_runs
        hashes = SourceHashes(comparison.sources.tree("head"))
        ran = (
            one
            for one in result.benchmarks
            if one.id in runs and runs[one.id].outcome.status == "measured"
        )
        sources = {one.id: hashes.of(one.path, one.line) for one in ran if not one.metrics}
        return _Look(sources, comparison.reached(), result)


def _reading(benchmark: Benchmark | None, earlier: Reading) -> Reading | str:
    if not benchmark:
        return "it was not found"
    if not benchmark.reached:
        return Reading(earlier.source, earlier.reference)
    time = benchmark.metrics.get("time")
    if not (time and time.ratio and verdicts.was_checked(benchmark)):
        return benchmark.reason or "it was not measured"
    figures = (time.ratio, time.low or time.ratio, time.high or time.ratio, time.head or 1e-12)
    return Reading(earlier.source, earlier.reference, *(float(f"{one:.5g}") for one in figures))


def _measure(
    comparer: Comparer, commit: str, due: Mapping[str, Reading]
) -> dict[str, Reading | str]:
    found: dict[str, Reading | str] = {}
    for reference in dict.fromkeys(one.reference for one in due.values()):
        only = [test for test, one in due.items() if one.reference == reference]
        try:
            result = comparer.compare(
                reference, commit, only=only, confirm=False, time_only=True, most_pairs=MOST_PAIRS
            )
        except PerfsuiteError as error:
            found |= dict.fromkeys(only, str(error).splitlines()[0][:300])
            continue
        by_id = {one.id: one for one in result.benchmarks}
        found |= {test: _reading(by_id.get(test), due[test]) for test in only}
    return found


def visit(
    comparer: Comparer,
    series: str,
    since: str,
    commit: str,
    known: Mapping[str, Reading],
    present: set[str],
) -> Visit:
    """`known` are the latest readings. The benchmarks in `present` have a point at `since`."""
    try:
        look = _look(comparer, since, commit)
    except PerfsuiteError as error:
        if since == commit and not isinstance(error, NothingSelectedError):
            raise
        return Visit(series=series, since=since, skipped=str(error).splitlines()[0][:300])
    reasons = {one.id: one.reason for one in look.result.benchmarks if one.verdict != "removed"}
    if (
        not look.sources
        and (present or since != commit)
        and any(b.verdict in ("broken", "skipped") for b in look.result.benchmarks)
    ):
        return Visit(
            series=series, since=since, skipped=next(filter(None, reasons.values()), "nothing ran")
        )
    same = {
        test
        for test, source in look.sources.items()
        if test in known and known[test].source == source
    }
    due = {
        test: known[test] for test in sorted(same) if test in look.reached or test not in present
    }
    found = _measure(comparer, commit, due)
    found |= {
        test: Reading(source, commit) for test, source in look.sources.items() if test not in same
    }
    lapsed = (present | (known.keys() & reasons.keys())) - look.sources.keys()
    found |= {test: reasons.get(test) or GONE for test in lapsed}
    described = look.result.head.environment
    return Visit(
        series=series,
        since=since,
        readings={test: one for test, one in found.items() if isinstance(one, Reading)},
        missing={test: one for test, one in found.items() if isinstance(one, str)},
        machine=_machine(),
        environment=digest(
            [described.get(key) for key in ("python", "packages", "device", "gpus")]
        ),
    )
