"""From both sides' profiles to the few differences that explain a regression."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from perfsuite.worker.protocol import Place

Table = Mapping[str, Place]

LEAST_SHARE = 0.2
"""Of the regression, that a place must explain."""


@dataclass(frozen=True)
class Rise:
    name: str
    base: float
    head: float
    weight: float
    """The part of the rise that is this place's own."""
    place: Place
    touched: bool


def _column(tables: Sequence[Table], name: str, key: str) -> list[float]:
    return [getattr(table[name], key) if name in table else 0.0 for table in tables]


def _is_real(base: Sequence[float], head: Sequence[float]) -> bool:
    """Clear of the noise between profiles, or too large for noise, as a rare stall is."""
    gaps = [after - before for before, after in zip(base, head, strict=True)]
    if len(gaps) < 3 or sum(head) > 1.4 * sum(base):
        return True
    return statistics.fmean(gaps) > 2 * statistics.stdev(gaps) / math.sqrt(len(gaps))


def rises(
    base: Sequence[Table],
    head: Sequence[Table],
    gap: float,
    touched: Callable[[str, int, int], bool],
) -> list[Rise]:
    """The project's own places first, and those that the change touches first among them."""
    count = min(len(base), len(head))
    base, head, found = base[:count], head[:count], []
    for name, row in {name: row for table in head for name, row in table.items()}.items():
        totals = [statistics.fmean(_column(side, name, "total")) for side in (base, head)]
        before, after = (_column(side, name, "alone") for side in (base, head))
        weight = min(totals[1] - totals[0], statistics.fmean(after) - statistics.fmean(before))
        if weight > max(0.0, LEAST_SHARE * gap) and _is_real(before, after):
            edited = row.own and touched(row.path, row.line, row.end)
            found.append(Rise(name, totals[0], totals[1], weight, row, edited))
    return sorted(
        found, key=lambda one: (not one.place.own, -one.weight * (2 if one.touched else 1))
    )


def chief(found: Sequence[Rise]) -> list[Rise]:
    """The strongest of each kind, so that three lines hold a function, and an op or a stage."""

    def of(kind: str, *, own: bool | None = None) -> list[Rise]:
        return [one for one in found if one.place.kind == kind and own in (None, one.place.own)]

    own, library, ops = of("function", own=True), of("function", own=False), of("op")
    # A stage that waits for a slow one upstream rises as much as that one.
    stages = [one for one in of("stage") if one.weight > of("stage")[0].weight / 2]
    stages.sort(key=lambda one: -one.place.depth)
    inner = sorted([*ops[:1], *stages[:1]], key=lambda one: -one.weight)
    first = [*of("retrace")[:1], *of("thread")[:1], *own[:1], *inner]
    return [*first, *own[1:2], *([] if inner else library[:1]), *ops[1:2], *own[2:3]]
