"""Profiling both sides of a regression, and putting the differences into words."""

import difflib
import functools
import math
from collections.abc import Sequence
from pathlib import Path

from perfsuite.gate.bench import Bench
from perfsuite.gate.pair import Pace
from perfsuite.gate.roster import Entry
from perfsuite.gate.side import Side
from perfsuite.judge import causes
from perfsuite.report import text
from perfsuite.results.gate_result import Cause, Metric

MAX_CAUSES = 5
PROFILES = 8
PROFILE_SECONDS = 0.06
NOTHING = Cause("none", "nothing stands out", "the two sides' profiles are alike")
NO_TIME = Cause("none", "not profiled", "the budget had ended; rerun this one alone")


@functools.lru_cache(maxsize=64)
def _edited_lines(base: Path, head: Path) -> list[tuple[int, int]]:
    old, new = (path.read_bytes().splitlines() if path.is_file() else [] for path in (base, head))
    edits = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return [(min(start + 1, end), end) for tag, _, _, start, end in edits if tag != "equal"]


def _cause(rise: causes.Rise, metric: str, unit: str) -> Cause:
    if rise.kind == "thread":
        return Cause("thread", rise.name, "on head, threads stay busy between calls")
    base, head = (text.amount(max(0.0, value), unit) for value in (rise.base, rise.head))
    parts = [f"{metric} {base} -> {head}"]
    if metric.startswith("leak"):
        # A function's total includes its result, which is freed later.
        parts = [f"keeps {text.amount(rise.weight, unit)} more"]
    parts += [f"at {rise.path}:{rise.line}"] if rise.path else []
    if rise.own and rise.kind == "function":
        parts.append("touched by the change" if rise.touched else "not touched by the change")
    return Cause(rise.kind, rise.name, ", ".join(parts))


def _wanted(entry: Entry) -> dict[str, tuple[str, Metric]]:
    """The profiles to take, each with the metric that it explains."""
    wanted: dict[str, tuple[str, Metric]] = {}
    regressed = {n: t for n, t in entry.docket.trials.items() if t.state == "regressed"}
    for name, trial in sorted(regressed.items(), key=lambda one: not one[1].exact):
        kinds = ("threads", "time", "ops") if name == "time" else (name,)
        if name == "time" or "memory" in name or trial.unit.endswith("/call"):
            wanted |= dict.fromkeys(kinds, (name, trial.metric()))
    return wanted


def explain(bench: Bench, entry: Entry) -> list[Cause]:
    wanted = _wanted(entry)
    tables: dict[tuple[str, str], list[causes.Table]] = {}

    def take(sides: Sequence[Side], pace: Pace) -> None:
        count = max(1, min(PROFILES, int(4 / max(pace.cost, 1e-9))))
        calls = min(1000, math.ceil(PROFILE_SECONDS / max(pace.cost, 1e-9)))
        calls = max(calls, 3 if entry.docket.time.stalls else 1)
        if pace.rounds is not None:
            calls = max(1, min(calls, pace.rounds // count // len(wanted)))
        for what in wanted:
            for turn in range(count if what in ("time", "ops", "leak") else 1):
                for side in sides[:: 1 if turn % 2 else -1]:
                    answer = side.ask("profile", what=what, calls=1 if "memory" in what else calls)
                    tables.setdefault((what, side.name), []).append(answer["table"])

    def touched(path: str, first: int, last: int) -> bool:
        files = (Path(side.launch.job["tree"], path) for side in bench.sides)
        return any(start <= last and first <= end for start, end in _edited_lines(*files))

    if wanted:
        bench.visit(entry, take)
    found: dict[str, list[causes.Rise]] = {}
    units = {}
    for what, (name, metric) in wanted.items():
        gap = 0.0 if what == "threads" else (metric.head or 0) - (metric.base or 0)
        base, head = (tables.get((what, side.name), []) for side in bench.sides)
        found.setdefault(name, []).extend(causes.rises(base, head, gap, touched))
        units[name] = metric.unit
    named = [_cause(r, name, units[name]) for name in found for r in causes.chief(found[name])]
    first_of_each = {cause.name: cause for cause in reversed(named)}
    return [cause for cause in named if first_of_each[cause.name] is cause][:MAX_CAUSES]
