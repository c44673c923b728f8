"""From what a comparison has found to its result."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from perfsuite import metrics
from perfsuite.checkout.sources import NAMES, Sources
from perfsuite.checkout.workspace import Workspace
from perfsuite.gate import attribution, steal_time
from perfsuite.gate.first_run import FirstRun
from perfsuite.gate.request import Request
from perfsuite.gate.selection import SelectedTest
from perfsuite.judge import environment_diff, output_check, verdicts
from perfsuite.judge.benchmark_state import BenchmarkState
from perfsuite.report import text
from perfsuite.results.gate_result import Benchmark, Cause, Result, Shard
from perfsuite.worker.protocol import Call, Outcome


@dataclass(frozen=True)
class Evidence:
    """An interrupted comparison has only the first few of these."""

    request: Request
    sources: Sources
    shard: Shard | None = None
    workspace: Workspace | None = None
    tests: Sequence[SelectedTest] = ()
    options: Sequence[str] = ()
    runs: Mapping[str, Mapping[str, FirstRun]] = field(default_factory=dict)
    states: Mapping[str, BenchmarkState] = field(default_factory=dict)
    causes: Mapping[str, Sequence[Cause]] = field(default_factory=dict)
    environments: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    fork_hazard: str | None = None
    stolen: float = 0.0


def _rerun(evidence: Evidence, test: SelectedTest) -> str:
    request, sources = evidence.request, evidence.sources
    words = list(request.command or ("gate", (sources.revisions["base"].commit or "HEAD")[:12]))
    for flag, value in (
        ("--head", (sources.revisions["head"].commit or "")[:12]),
        ("--python", None if request.python == sys.executable else request.python),
        ("--base-python", None if request.command else request.base_python),
        ("--head-python", None if request.command else request.head_python),
        ("--limit", request.limit and f"{100 * request.limit:g}%"),
        ("--setup", request.setup),
    ):
        words += [flag, value] if value else []
    words += ["--all"] if request.all and not request.command else []
    file = os.path.relpath(sources.repository.root / test.path, request.folder.resolve())
    _, colons, name = test.id.partition("::")
    state = evidence.states.get(test.id)
    if state and (state.conditions.after or state.conditions.after_all):
        return shlex.join(["perfsuite", *words, "--", *(request.paths or ()), *request.pytest_args])
    selected = Path(file).as_posix() + colons + name if test.path else test.id
    return shlex.join(["perfsuite", *words, "--", *evidence.options, selected])


def _moved_packages(environments: Mapping[str, Mapping[str, Any]]) -> list[Cause]:
    if not (environments.get("base") and environments.get("head")):
        return []
    differences = environment_diff.differences(environments["base"], environments["head"])
    if not (
        moved := [text.difference(one) for one in differences if one.name.startswith("packages.")]
    ):
        return []
    names = ", ".join(one.partition(":")[0] for one in moved[:8]) + (", ..." if moved[8:] else "")
    return [Cause("package", names, moved[0] if len(moved) == 1 else "these packages changed")]


def _as_lazy(
    benchmark: Benchmark, base: Call, head: Call, run: FirstRun, *, strict: bool
) -> Benchmark:
    lazy = head.lazy or base.lazy
    reason = f"it returns {lazy}, whose work is not timed; consume it in the call, as with list()"
    hides_a_change = run.reach.by_name or bool(base.lazy) != bool(head.lazy)
    return verdicts.unmeasurable(benchmark, reason, 2 if hides_a_change else 3 if strict else 0)


def _unpaired_verdict(evidence: Evidence, test: SelectedTest) -> Benchmark:
    chosen, (base, head) = evidence.sources.merged, (evidence.runs[n].get(test.id) for n in NAMES)
    outcomes = base.outcome if base else test.base, head.outcome if head else test.head
    if not (
        head
        and head.call
        and outcomes[1].status == "measured"
        and outcomes[0].status in ("unknown", "measured")
    ):
        return verdicts.judge(test.id, *outcomes, {}, strict=chosen.strict)
    if head.reach.reasons or chosen.all:
        return Benchmark(test.id, "inconclusive", exit_code=2, reason="never measured")
    benchmark = Benchmark(test.id, "passed", reached=False)
    return (
        _as_lazy(benchmark, head.call, head.call, head, strict=chosen.strict)
        if head.call.lazy
        else benchmark
    )


def _paired_verdict(evidence: Evidence, test: SelectedTest, state: BenchmarkState) -> Benchmark:
    chosen, last, run = evidence.sources.merged, state.last, evidence.runs["head"][test.id]
    if last and not state.comparable:
        return verdicts.judge(
            test.id, last.base.outcome, last.head.outcome, {}, strict=chosen.strict
        )
    if not (last and state.pairs):
        failure = state.first_failure and f"{state.first_failure}; there was no time to try again"
        return Benchmark(test.id, "inconclusive", exit_code=2, reason=failure or "never measured")
    benchmark = verdicts.judge(
        test.id,
        Outcome("measured"),
        Outcome("measured"),
        state.metrics.report(),
        acceptances=chosen.accept,
        strict=chosen.strict,
        same_output=test.settings.same_output,
    )
    if last.base.call.lazy or last.head.call.lazy:
        return _as_lazy(benchmark, last.base.call, last.head.call, run, strict=chosen.strict)
    seconds = benchmark.metrics["time"].head
    if seconds and run.plain and state.contradicts_plain:
        reason = (
            f"a call took {text.duration(seconds)} in the gate and {text.duration(run.plain[1])} "
            "under plain pytest, so the gate did not measure the same work"
        )
        return verdicts.unmeasurable(benchmark, reason, 2)
    return benchmark


def _benchmark(evidence: Evidence, test: SelectedTest, packages: Sequence[Cause]) -> Benchmark:
    state = evidence.states.get(test.id)
    benchmark = (
        _paired_verdict(evidence, test, state) if state else _unpaired_verdict(evidence, test)
    )
    run = evidence.runs["head"].get(test.id)
    causes = list(evidence.causes.get(test.id, ()))
    if benchmark.verdict in ("regressed", "accepted", "broken"):
        causes[2:2] = packages
    if benchmark.verdict in ("regressed", "accepted") and not causes:
        causes = [attribution.NOTHING]
    call = state.last.head.call if state and state.last else (run and run.call) or Call()
    return replace(
        benchmark,
        causes=tuple(causes),
        edited=test.edited,
        path=test.path,
        line=test.line,
        rerun=_rerun(evidence, test),
        params=dict(call.params),
        extra_info=dict(call.extra_info),
        is_benchmark=test.is_benchmark or bool(run and run.call),
        reached_by=run.reach.reasons if run and state else (),
    )


def _notes_on(state: BenchmarkState) -> list[str]:
    test, conditions, notes = state.head.test, state.conditions, []
    if state.comparable and state.pairs and conditions.exclusive and state.first_failure:
        notes.append(
            f"{test} {state.first_failure}. It passed alone, so it was measured one side at a "
            "time, which is noisier. It is flaky, or needs a fixed port or path: mark it "
            "perf(exclusive=True)."
        )
    if state.comparable and conditions.after_all:
        notes.append(
            f"{test} runs differently by itself, so each pair ran the tests before it too."
        )
    if state.metrics.output.required and state.metrics.output.reason == output_check.VARIES:
        notes.append(
            f"{test} must keep its output, but that was not checked: {output_check.VARIES}."
        )
    return notes


def _notes(evidence: Evidence, benchmarks: Sequence[Benchmark]) -> list[str]:
    space = evidence.workspace
    notes = list(space.notes) if space else []
    if (
        space
        and not space.changed
        and len(set(space.pythons.values())) == 1
        and not evidence.request.base_is_head
    ):
        notes.append("Both sides have the same source. To compare with an earlier commit, name it.")
    if evidence.fork_hazard and evidence.states:
        notes.append(f"Each round needed new interpreters to collect: {evidence.fork_hazard}.")
    undecided = any(one.verdict == "inconclusive" for one in benchmarks)
    notes += steal_time.notes(evidence.stolen, undecided=undecided)
    notes += [note for state in evidence.states.values() for note in _notes_on(state)]
    for acceptance in evidence.sources.merged.accept if not evidence.request.shard else ():
        covered = [one for one in benchmarks if acceptance.covers(one.id)]
        known = {None, *metrics.RESERVED, *(name for one in covered for name in one.metrics)}
        if not covered:
            notes.append(f"The acceptance for {acceptance.id} matches no benchmark.")
        elif acceptance.metric not in known:
            notes.append(
                f"The acceptance for {acceptance.id} names no metric of it: {acceptance.metric}."
            )
    return notes


def conclude(evidence: Evidence, problems: Sequence[str], seconds: float) -> Result:
    packages, shard = _moved_packages(evidence.environments), evidence.shard
    judged = [_benchmark(evidence, test, packages) for test in evidence.tests]
    listed = [one for one in judged if one.metrics or not one.reached or one.verdict != "passed"]
    if not shard or shard.count == 1:
        problems = problems or verdicts.problems_of_whole_run(listed)
    verdict, exit_code = verdicts.overall(listed, problems)
    base, head = (
        replace(side, environment=evidence.environments.get(name, {}))
        for name, side in evidence.sources.revisions.items()
    )
    return Result(
        verdict,
        tuple(listed),
        exit_code,
        tuple(problems),
        tuple(_notes(evidence, judged)),
        tests_passed=len(judged) - len(listed),
        seconds=seconds,
        base=base,
        head=head,
        settings=asdict(evidence.sources.merged),
        shard=shard,
    )
