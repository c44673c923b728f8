"""The one way to find a cause: the differences between both sides' profiles, in words."""

import difflib
import functools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from perfsuite.common.report import text
from perfsuite.gate import edits, patterns
from perfsuite.gate.checkout.sources import NAMES
from perfsuite.gate.judge import causes
from perfsuite.gate.judge.causes import Profiles
from perfsuite.gate.judge.item import Item
from perfsuite.gate.judge.series import Series
from perfsuite.gate.reach.outline import Function
from perfsuite.gate.results.gate_result import Benchmark, Cause, StackPair
from perfsuite.gate.setting import Setting

MAX_CAUSES = 5
MAX_UNSEEN = 2
"""Of more changed functions that no profile tells apart, any one would only be a guess."""

NOTHING = Cause("none", "nothing stands out", "the two sides' profiles are alike")
NO_TIME_TO_FINISH = Cause("none", "profiled in part", "the budget cut profiling short")
NO_TIME = Cause("none", "not profiled", "the budget had ended; rerun this one alone")


@functools.lru_cache(maxsize=64)
def _edited_lines(base: Path, head: Path) -> list[tuple[int, int]]:
    old, new = (path.read_bytes().splitlines() if path.is_file() else [] for path in (base, head))
    edits = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return [(min(start + 1, end), end) for tag, _, _, start, end in edits if tag != "equal"]


def _is_touched(setting: Setting, path: str, first: int, last: int) -> bool:
    files, change = (setting.sources.tree(name) / path for name in NAMES), setting.change
    changed = change.functions_at([(path, first)])
    # torch.compile runs a rewritten function, which keeps only its first line.
    last = max([last, *(function.last for function in changed if function.first == first)])
    is_edited = any(start <= last and first <= end for start, end in _edited_lines(*files))
    # An edit to a comment alone is no change to a function.
    return is_edited and (path in change.modules or bool(changed))


def _cause(rise: causes.Rise, series: Series) -> Cause:
    spec, unit = series.goal.spec, series.goal.spec.unit
    metric = spec.name if spec.family == "leak" else spec.family
    if rise.place.kind == "thread":
        return Cause("thread", rise.name, "on head, threads stay busy between calls")
    base, head = text.amounts([max(0.0, rise.base), max(0.0, rise.head)], unit)
    parts = [f"{metric} {base} -> {head}"]
    if unit == "s" and not rise.base:
        parts = [f"{metric} {head}, not seen on base"]
    if metric.startswith("leak"):
        # A function's total includes its result, which is freed later.
        parts = [f"keeps {text.amount(rise.weight, unit)} more"]
    parts += [f"at {rise.place.path}:{rise.place.line}"] if rise.place.path else []
    if rise.place.own and rise.place.kind == "function":
        parts.append("touched by the change" if rise.touched else "not touched by the change")
    return Cause(rise.place.kind, rise.name, ", ".join(parts))


def _rises(setting: Setting, series: Series, profiles: Profiles) -> list[causes.Rise]:
    metric, found = series.metric(), []
    amounts, touched = (metric.base or 0, metric.head or 0), functools.partial(_is_touched, setting)
    for key in (key for key in profiles[1].tables if key[0] == series.goal.spec.name):
        base, head = (
            [causes.scaled(table, amount) for table in profile.tables.get(key, ())]
            for profile, amount in zip(profiles, amounts, strict=True)
        )
        found += causes.rises(
            base, head, (amounts[1] - amounts[0]) * (key[1] != "threads"), touched
        )
    # A script's top level holds all of it, so it leads only if the cost is its own.
    return causes.chief([r for r in found if r.weight or not r.name.endswith(":<module>")])


def _changed(functions: Iterable[Function], how: str = "") -> list[Cause]:
    return [
        Cause(
            "function", f"{f.path}:{f.label}", f"{how}at {f.path}:{f.first}, touched by the change"
        )
        for f in dict.fromkeys(functions)
    ]


def _causes(
    setting: Setting, item: Item, profiles: Profiles, ran: Sequence[Function]
) -> list[Cause]:
    """A changed function leads. Then come exact counts, which usually explain the time too."""
    regressed = sorted(item.regressed, key=lambda series: not series.goal.spec.exact)
    found = [
        (r, _cause(r, series)) for series in regressed for r in _rises(setting, series, profiles)
    ]
    changed = [cause for rise, cause in found if rise.touched and cause.kind == "function"]
    rows = [row for tables in profiles[1].tables.values() for t in tables for row in t.items()]
    seen = {(place.path, place.line) for _, place in rows}
    outside = (f for f in ran if (f.path, f.first) not in seen and not changed)
    unseen = _changed(outside, "it runs outside what was timed, or in compiled code, ")
    leading = changed[:1] or (unseen if len(unseen) <= MAX_UNSEEN else [])
    others, mistakes = [cause for _, cause in found], []
    for time in (series.metric() for series in regressed if series.goal.spec.name == "time"):
        gap, names = (time.head or 0) - (time.base or 0), (name for name, _ in rows)
        mistakes = patterns.causes(profiles[0].facts, profiles[1].facts, gap, names)
    named = [*leading, *others[:1], *mistakes, *others[1:], *unseen]
    first_of_each = {cause.name: cause for cause in reversed(named)}
    return [first_of_each[name] for name in dict.fromkeys(c.name for c in named)][:MAX_CAUSES]


def _stacks(item: Item, profiles: Profiles) -> tuple[StackPair, ...]:
    """They are scaled to the measured time, since the samples may cover several calls."""
    times = [series.metric() for series in item.regressed if series.goal.spec.name == "time"]
    seconds: dict[tuple[str, ...], list[float]] = {}
    for time in times:
        for side, amount in enumerate((time.base or 0, time.head or 0)):
            stacks = profiles[side].stacks
            factor = amount / (sum(stack.seconds for stack in stacks) or 1)
            for stack in stacks:
                seconds.setdefault(tuple(stack.frames), [0.0, 0.0])[side] += stack.seconds * factor
    return tuple(StackPair(frames, *both) for frames, both in seconds.items())


def explained(
    setting: Setting,
    benchmark: Benchmark,
    item: Item | None,
    ran: Sequence[Function] | None = (),
    used: Collection[str] = (),
) -> Benchmark:
    """`ran` are the changed functions that it ran, and `used` the changed files, where known.

    Unless a changed function is slower itself, what the user edited comes first.
    """
    if not item or not item.regressed or not setting.request.judging.confirm:
        return benchmark
    edited = edits.causes(setting, used, ran) or edits.causes(setting, () if ran else used)
    ran = ran or ()
    if not item.profiles:
        found = [*(_changed(ran) if len(set(ran)) <= MAX_UNSEEN else ()), *edited, NO_TIME]
        return replace(benchmark, causes=(*benchmark.causes, *found))
    found, stacks = _causes(setting, item, item.profiles, ran), _stacks(item, item.profiles)
    if not (found and found[0].detail.endswith(", touched by the change")):
        found = [*edited, *found]
    elif not found[0].detail.startswith(("time", "peak", "leak", "traces", "graph")):
        found[1:1] = edited
    found += [NO_TIME_TO_FINISH] * any(profile.is_cut_short for profile in item.profiles)
    return replace(benchmark, causes=(*benchmark.causes, *found), stacks=benchmark.stacks or stacks)
