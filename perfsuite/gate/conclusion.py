"""From the roster to a result."""

import os
import shlex
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from perfsuite.gate import explaining
from perfsuite.gate.bench import Bench
from perfsuite.gate.roster import Entry
from perfsuite.gate.workspace import Workspace
from perfsuite.judge import environments, sameness, verdicts
from perfsuite.report import text
from perfsuite.results.gate_result import Benchmark, Cause, Result, Shard


def _rerun(space: Workspace, entry: Entry, paths: Collection[str]) -> str:
    request = space.request
    words = list(request.command or ("gate", (space.sides["base"].commit or "HEAD")[:12]))
    for flag, value in (
        ("--head", (space.sides["head"].commit or "")[:12]),
        ("--base-python", None if request.command else request.base_python),
        ("--head-python", None if request.command else request.head_python),
        ("--limit", request.limit and f"{100 * request.limit:g}%"),
    ):
        words += [flag, value] if value else []
    options = [
        word
        for word in request.pytest_args
        if word not in paths and word not in request.paths and not word.startswith("--benchmark-c")
    ]
    file = os.path.relpath(space.repository.root / entry.path, request.folder.resolve())
    _, colons, name = entry.id.partition("::")
    test = Path(file).as_posix() + colons + name if entry.path else entry.id
    return shlex.join(["perfsuite", *words, "--", *options, test])


def _moved_packages(bench: Bench) -> list[Cause]:
    found = environments.differences(bench.base.environment, bench.head.environment)
    moved = [text.difference(one) for one in found if one.name.startswith("packages.")]
    if not (moved and bench.base.environment and bench.head.environment):
        return []
    names = ", ".join(one.partition(":")[0] for one in moved[:8]) + (", ..." if moved[8:] else "")
    return [Cause("package", names, moved[0] if len(moved) == 1 else "these packages changed")]


def _benchmark(
    space: Workspace, entry: Entry, paths: Collection[str], packages: Sequence[Cause]
) -> Benchmark:
    chosen = space.chosen
    judged = verdicts.judge(
        entry.id,
        entry.outcomes["base"],
        entry.outcomes["head"],
        entry.docket.metrics(),
        acceptances=chosen.accept,
        strict=chosen.strict,
        same_output=entry.chosen.same_output,
    )
    reason = judged.reason
    if entry.doubt and judged.verdict == "inconclusive" and not judged.metrics:
        reason = f"{entry.doubt}; there was no time to try again"
    causes = list(entry.causes)
    if judged.verdict in ("regressed", "accepted", "broken"):
        causes[2:2] = packages
    if judged.verdict in ("regressed", "accepted") and not causes:
        causes = [explaining.NOTHING]
    return replace(
        judged,
        causes=tuple(causes),
        reason=reason,
        edited=entry.edited,
        path=entry.path,
        line=entry.line,
        rerun=_rerun(space, entry, paths),
        **entry.said,
    )


def _notes(space: Workspace, bench: Bench, entries: Sequence[Entry]) -> list[str]:
    notes = list(space.notes)
    same_python = space.pythons["base"] == space.pythons["head"]
    if not space.changed and same_python and not space.request.base_is_head:
        notes.append("Both sides have the same source. To compare with an earlier commit, name it.")
    if hazard := bench.head.hazard or bench.base.hazard:
        notes.append(f"Each pair needed new interpreters, which is slower: {hazard}.")
    notes += [
        f"{entry.id} {entry.doubt}. It passed alone, so it was measured one side at a time, which "
        "is noisier. It is flaky, or needs a fixed port or path: mark it perf(exclusive=True)."
        for entry in entries
        if entry.doubt and entry.comparable and entry.time.samples
    ]
    notes += [
        f"{entry.id} must keep its output, but that was not checked: {sameness.VARIES}."
        for entry in entries
        if entry.chosen.same_output and entry.docket.output.reason == sameness.VARIES
    ]
    return notes + [
        f"The acceptance for {acceptance.id} matches no benchmark."
        for acceptance in space.chosen.accept
        if not space.request.shard and not any(acceptance.covers(entry.id) for entry in entries)
    ]


def conclude(
    space: Workspace,
    bench: Bench,
    entries: Sequence[Entry],
    *,
    paths: Collection[str],
    problems: Sequence[str],
    shard: Shard | None,
    seconds: float,
) -> Result:
    packages = _moved_packages(bench)
    judged = [_benchmark(space, entry, paths, packages) for entry in entries]
    listed = [one for one in judged if one.metrics or one.verdict != "passed"]
    benchmarks = [one for one, entry in zip(judged, entries, strict=True) if entry.is_benchmark]
    failed = any(one.exit_code == 1 for one in listed)
    if verdicts.compared_nothing(benchmarks) and not (problems or failed or shard):
        problems = [verdicts.NOTHING_COMPARED]
    verdict, exit_code = verdicts.overall(listed, problems)
    base, head = (
        replace(space.sides[side.name], environment=side.environment) for side in bench.sides
    )
    return Result(
        verdict,
        tuple(listed),
        exit_code,
        tuple(problems),
        tuple(_notes(space, bench, entries)),
        tests_passed=len(judged) - len(listed),
        seconds=seconds,
        base=base,
        head=head,
        settings=asdict(space.chosen),
        shard=shard,
    )
