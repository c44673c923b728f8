"""The verdict table: from what each side did to a verdict and an exit code."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from perfsuite.judge.output_check import UNVERIFIED
from perfsuite.results.gate_result import Benchmark, ExitCode, Metric, Verdict
from perfsuite.settings import Acceptance
from perfsuite.worker.protocol import Outcome

ONLY_ON_HEAD = "only on head"
NOTHING_COMPARED = (
    "No benchmark was measured on both sides, so nothing was checked. Select tests that use the "
    "`perf` or `benchmark` fixture or the `benchmark` marker. Name the project's interpreter with "
    "--python if it is another; if base must be built first, add `setup` to [tool.perfsuite]."
)

_EXIT_ORDER: tuple[ExitCode, ...] = (1, 2, 3, 0)
_WORST_FIRST: tuple[Verdict, ...] = ("regressed", "inconclusive", "accepted", "improved", "passed")


def told(outcome: Outcome, side: str) -> str:
    verb = {"failed": "fails", "skipped": "is skipped", "passed": "measures nothing"}
    words = f"{verb.get(outcome.status, 'is missing')} on {side}"
    return f"{words}: {outcome.reason}" if outcome.reason else words


def _uncompared(test_id: str, base: Outcome, head: Outcome, *, strict: bool) -> Benchmark | None:
    unchecked: ExitCode = 3 if strict else 0

    def found(verdict: Verdict, code: ExitCode, reason: str, detail: str = "") -> Benchmark:
        return Benchmark(test_id, verdict, exit_code=code, reason=reason, detail=detail)

    match base.status, head.status:
        case "failed", "failed":
            return found("skipped", unchecked, told(head, "both sides"), head.detail)
        case "unknown", "failed":
            return found("inconclusive", 2, f"{told(head, 'head')}; base was not run", head.detail)
        case _, "failed":
            return found("broken", 1, told(head, "head"), head.detail)
        case _, "skipped":
            code = 0 if base.status in ("skipped", "absent") else unchecked
            return found(
                "skipped", code, told(head, "both sides" if base.status == "skipped" else "head")
            )
        case _, "absent":
            return found("removed", unchecked, head.reason or "only on base")
        case _, "unknown":
            return found("inconclusive", 2, "never measured")
        case "measured", "passed":
            return found("removed", unchecked, told(head, "head"))
        case "absent", "measured":
            return found("new", 0, base.reason or ONLY_ON_HEAD)
        case "failed" | "skipped", "measured":
            return found("skipped", unchecked, told(base, "base"), base.detail)
        case "passed", "measured":
            return found("new", 0, told(base, "base"), base.detail)
    return None


def _accepted(name: str, metric: Metric, covering: Sequence[Acceptance]) -> Metric:
    acceptances = [one for one in covering if one.metric in (None, name)]
    if metric.verdict != "regressed" or not acceptances:
        return metric
    widest = max(acceptances, key=lambda acceptance: acceptance.ratio)
    if metric.growth is not None and metric.growth <= widest.ratio:
        return replace(metric, verdict="accepted", reason=widest.reason)
    return replace(metric, reason=f"more than the accepted {widest.ratio:g}x")


def _is_alarming(metric: Metric) -> bool:
    if metric.verdict != "inconclusive" or metric.base is None or metric.head is None:
        return metric.verdict == "inconclusive"
    return metric.head - metric.base > 2 * max((metric.limit or 0) * metric.base, metric.floor)


def _required_output(output: Metric, covering: Sequence[Acceptance]) -> Metric | None:
    """What an output that must stay the same adds to the gated metrics."""
    accepted = [one for one in covering if one.metric == "output"]
    if output.verdict == "changed" and accepted:
        return Metric("accepted", reason=accepted[0].reason)
    if output.reason.endswith(UNVERIFIED) and not accepted:
        return Metric("inconclusive", reason=output.reason)
    return output if output.verdict == "changed" else None


def judge(
    test_id: str,
    base: Outcome,
    head: Outcome,
    metrics: Mapping[str, Metric],
    *,
    acceptances: Sequence[Acceptance] = (),
    strict: bool = False,
    same_output: bool = False,
) -> Benchmark:
    if found := _uncompared(test_id, base, head, strict=strict):
        return found
    if head.status == "passed":
        return Benchmark(test_id, "passed")
    covering = [acceptance for acceptance in acceptances if acceptance.covers(test_id)]
    judged = {name: _accepted(name, metric, covering) for name, metric in metrics.items()}
    gated = [metric for metric in judged.values() if metric.limit is not None]
    if (
        same_output
        and "output" in judged
        and (output := _required_output(judged["output"], covering))
    ):
        if output.verdict == "changed":
            reason = f"its output must stay the same, and {output.reason}"
            return Benchmark(test_id, "broken", judged, exit_code=1, reason=reason)
        gated.append(output)
    verdict = next(one for one in _WORST_FIRST if any(metric.verdict == one for metric in gated))
    reason = "; ".join(dict.fromkeys(m.reason for m in gated if m.verdict == verdict and m.reason))
    code: ExitCode = 1 if verdict == "regressed" else 0
    if verdict == "inconclusive":
        code = 2 if any(map(_is_alarming, gated)) else 3 if strict else 0
    return Benchmark(test_id, verdict, judged, exit_code=code, reason=reason)


def worst_exit(codes: Iterable[ExitCode]) -> ExitCode:
    return min((*codes, 0), key=_EXIT_ORDER.index)


def unmeasurable(benchmark: Benchmark, reason: str, code: ExitCode) -> Benchmark:
    """For times that say nothing about the benchmark's work. A regression in them still stands."""
    if benchmark.exit_code == 1 or (benchmark.reached and "time" not in benchmark.metrics):
        return benchmark
    time = replace(
        benchmark.metrics.get("time") or Metric("skipped", "s"), verdict="skipped", reason=reason
    )
    metrics, code = benchmark.metrics | {"time": time}, worst_exit([code, benchmark.exit_code])
    return replace(
        benchmark,
        verdict="inconclusive",
        metrics=metrics,
        reason=reason,
        exit_code=code,
        reached=True,
    )


def was_checked(benchmark: Benchmark) -> bool:
    """Whether its time was compared, or the change was shown not to reach it."""
    time = benchmark.metrics.get("time")
    return not benchmark.reached or bool(time and time.samples and time.verdict != "skipped")


def problems_of_whole_run(listed: Sequence[Benchmark]) -> list[str]:
    """A project's first benchmarks have nothing to be compared with, and that is no fault."""
    benchmarks = [one for one in listed if one.is_benchmark]
    first = bool(benchmarks) and all(one.reason == ONLY_ON_HEAD for one in benchmarks)
    already_fails = any(one.exit_code in (1, 2) for one in listed)
    return [] if first or already_fails or any(map(was_checked, benchmarks)) else [NOTHING_COMPARED]


def overall(benchmarks: Sequence[Benchmark], problems: Sequence[str]) -> tuple[Verdict, ExitCode]:
    code = worst_exit([*(one.exit_code for one in benchmarks), 2 if problems else 0])
    present = {one.verdict for one in benchmarks if one.exit_code == code or not code}
    order: tuple[Verdict, ...] = ("broken", *_WORST_FIRST, "removed", "skipped", "new")
    fallback: Verdict = "inconclusive" if code else "passed"
    return next((one for one in order if one in present), fallback), code
