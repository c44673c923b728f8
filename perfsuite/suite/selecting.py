"""Finding the suite's benchmarks in a run, by test and by parameter."""

from collections.abc import Sequence
from typing import Any

from perfsuite.results.saved_run import Measurement

Run = Sequence[Measurement]


def function_of(test_id: str) -> str:
    return test_id.partition("[")[0].rpartition("::")[2]


def select(run: Run, test: str, **params: Any) -> list[Measurement]:
    return [
        one
        for one in run
        if function_of(one.id) == test
        and all(one.params.get(name) == value for name, value in params.items())
    ]


def by(param: str, run: Run) -> dict[Any, Measurement]:
    return {one.params[param]: one for one in run}


def size_share(write: Measurement) -> float:
    return float(write.counts["bytes_on_disk"] / write.extra_info["nbytes"])
