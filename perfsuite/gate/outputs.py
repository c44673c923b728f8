"""Comparing the results that two workers have recorded."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from perfsuite.judge.sameness import Sameness

Record = Mapping[str, Any]

HALF_PRECISION_TOLERANCE = 1e-2


def _float_gap(base: Record, head: Record, index: int, tolerance: float) -> str | None:
    import numpy as np

    def load(record: Record) -> Any:
        code, offset, count, _ = record["parts"][index]["floats"]
        return np.fromfile(record["file"], code, count, offset=offset)

    before, after = load(base), load(head)
    if np.array_equal(before, after):
        return None
    if base["parts"][index]["floats"][3] == "half":
        tolerance = max(tolerance, HALF_PRECISION_TOLERANCE)
    # Rounding errors follow the size of the whole array, not that of a value near 0.
    finite = np.abs(before[np.isfinite(before)])
    slack = tolerance * finite.mean(dtype=float) if finite.size else 0.0
    with np.errstate(all="ignore"):
        differs = ~np.isclose(after, before, rtol=tolerance, atol=slack, equal_nan=True)
        if not differs.any():
            return None
        largest = np.abs(after[differs] - before[differs]).max()
    return f"differs in {differs.sum()} of {differs.size} values, by up to {largest:.3g}"


def difference(base: Record, head: Record, tolerance: float) -> str | None:
    """Where head's result first departs from base's."""
    # Both lists end in the same closing part, so the longer one cannot match to the end.
    for index, (old, new) in enumerate(zip(base["parts"], head["parts"], strict=False)):
        if old["name"] != new["name"]:
            return f"there is {new['name']} where base has {old['name']}"
        if old["form"] != new["form"]:
            return f"{old['name']} is {new['form']} where base's is {old['form']}"
        if old["digest"] != new["digest"]:
            return f"{old['name']} differs"
        if "floats" in old and (gap := _float_gap(base, head, index, tolerance)):
            return f"{old['name']} {gap}"
    return None


class Outputs:
    """One benchmark's results. Base's first is kept until the verdict, to see that it repeats."""

    def __init__(self, trial: Sameness, tolerance: float) -> None:
        self._trial, self._tolerance = trial, tolerance
        self._first: Record | None = None

    def add(self, base: Record, head: Record, *, fresh: bool) -> None:
        if why_not := base.get("why_not") or head.get("why_not"):
            self._trial.skip(why_not)
        elif not (found := difference(base, head, self._tolerance)) and base["opaque"]:
            self._trial.skip("it returns no array, number, text or bytes")
        else:
            self._first = self._first or base
            repeats = base is self._first or not difference(self._first, base, self._tolerance)
            self._trial.add(found, base_repeats=repeats, fresh=fresh)
        undecided = self._trial.state in ("screening", "suspect")
        for record in (base, head, self._first):
            if record and "file" in record and not (undecided and record is self._first):
                Path(record["file"]).unlink(missing_ok=True)
