"""A gate result as plain lines."""

from perfsuite.report import calibration, rows, text
from perfsuite.results.gate_result import Benchmark, Result

MAX_DETAIL_LINES = 12
MAX_EXPLAINED = 20


def table(benchmarks: list[Benchmark]) -> list[str]:
    cells = [row.cells for benchmark in benchmarks for row in rows.rows(benchmark)]
    return text.table([rows.COLUMNS, *cells]) if cells else []


def details(benchmark: Benchmark) -> list[str]:
    """Why, and what to do next."""
    lines = [why] if (why := rows.explanation(benchmark)) else []
    lines += [f"cause: {cause.name}: {cause.detail}" for cause in benchmark.causes]
    if benchmark.reached_by and rows.needs_attention(benchmark):
        lines.append(f"reached: {rows.reach(benchmark)}")
    if benchmark.verdict == "broken":
        lines += [f"| {line}" for line in benchmark.detail.splitlines()[-MAX_DETAIL_LINES:]]
    if benchmark.verdict in ("broken", "regressed", "inconclusive"):
        lines.append(f"rerun: {benchmark.rerun}")
    if accept := rows.acceptance(benchmark):
        lines += ["to accept it, add to pyproject.toml:", *(f"  {line}" for line in accept)]
    return [text.printable(line) for line in lines]


def _explained(benchmarks: list[Benchmark]) -> list[str]:
    lines = []
    explained = [(one, found) for one in benchmarks if (found := details(one))]
    for benchmark, found in explained[:MAX_EXPLAINED]:
        lines += ["", f"{benchmark.verdict}: {text.printable(benchmark.id)}"]
        lines += [f"  {line}" for line in found]
    rest = [f"{one.verdict}: {one.id}: {one.reason}" for one, _ in explained[MAX_EXPLAINED:]]
    return lines + ([""] if rest else []) + list(map(text.printable, rest))


def render(result: Result) -> list[str]:
    benchmarks = rows.ordered(result)
    if result.calibration:
        return calibration.sheet(result).lines()
    closing = [
        *map(text.printable, [*rows.reach_summary(result), *rows.coverage(result)]),
        *text.listing("The sides' environments differ", rows.differences(result)),
        *(f"Note: {text.printable(note)}" for note in result.notes),
        *(f"Problem: {text.printable(problem)}" for problem in result.problems),
        f"{result.verdict.upper()}: {rows.tally(result)}",
    ]
    opening = [text.printable(rows.sides(result)), *table(benchmarks)]
    return [*opening, *_explained(benchmarks), "", *closing]
