"""Every metric that the gate compares. ARCHITECTURE.md shows how to add one.

Probes and profilers are given by name, because they run in the measured interpreter, where
perfsuite may not be installed.
"""

from dataclasses import dataclass

from perfsuite.common.thresholds import (
    COUNT_LIMIT,
    FIRST_CALL_FLOOR,
    GRAPH_WORK_FLOOR,
    HANDLE_FLOOR,
    LEAK_FLOOR,
    MEMORY_FLOOR,
    MEMORY_LIMIT,
    STARTUP_FLOOR,
    STARTUP_MEMORY_FLOOR,
    TEST_FLOOR,
    TIME_LIMIT,
    WHOLE_RUN_LIMIT,
)


@dataclass(frozen=True)
class MetricSpec:
    name: str
    unit: str
    """`s`, `B`, `B/call`, `/call`, or any other word, which reports print as it is."""
    limit: float | None
    """The growth that counts as a regression. With None, it is off until a user sets one."""
    floor: float = 0.0
    """A smaller difference never counts, whatever its ratio."""
    exact: bool = False
    """Whether it is a count, which has no noise of its own."""
    probe: str | None = None
    """The function in `agent/worker/probes.py` that reads it."""
    profilers: tuple[str, ...] = ()
    """The methods of `agent/worker/profiling.py` that look for the cause of a regression."""

    @property
    def may_level_off(self) -> bool:
        return self.family == "leak" and not self.exact

    @property
    def family(self) -> str:
        """`leak.files` shares the limit of `leak`, and the worst of a family is reported."""
        return self.name.partition(".")[0]


TABLE = (
    MetricSpec(
        "time",
        "s",
        TIME_LIMIT,
        profilers=("threads", "functions", "other_threads", "ops", "observed"),
    ),
    MetricSpec("leak", "B/call", MEMORY_LIMIT, LEAK_FLOOR, probe="leaks", profilers=("growth",)),
    MetricSpec(
        "leak.threads",
        "threads/call",
        MEMORY_LIMIT,
        HANDLE_FLOOR,
        probe="leaks",
        profilers=("growth",),
    ),
    MetricSpec(
        "leak.files", "files/call", MEMORY_LIMIT, HANDLE_FLOOR, probe="leaks", profilers=("growth",)
    ),
    MetricSpec(
        "peak_memory", "B", MEMORY_LIMIT, MEMORY_FLOOR, probe="peaks", profilers=("growth",)
    ),
    MetricSpec(
        "device_memory", "B", MEMORY_LIMIT, MEMORY_FLOOR, probe="peaks", profilers=("growth",)
    ),
    MetricSpec(
        "traces",
        "/call",
        0.0,
        GRAPH_WORK_FLOOR,
        exact=True,
        probe="graph_work",
        profilers=("graph_work",),
    ),
    MetricSpec(
        "graph_nodes",
        "/call",
        0.0,
        GRAPH_WORK_FLOOR,
        exact=True,
        probe="graph_work",
        profilers=("graph_work",),
    ),
    MetricSpec("first_call", "s", None, FIRST_CALL_FLOOR),
)
"""Those that pairs read."""
DISPATCH = MetricSpec("dispatch_time", "s", WHOLE_RUN_LIMIT, profilers=("functions",))
"""A call without the wait for its device, which is what pytest-benchmark alone would time."""
STARTUP = (
    MetricSpec("startup", "s", WHOLE_RUN_LIMIT, STARTUP_FLOOR),
    MetricSpec("startup_memory", "B", WHOLE_RUN_LIMIT, STARTUP_MEMORY_FLOOR),
)
"""Those that only a new interpreter can show."""
CHANGED_FUNCTIONS = MetricSpec("changed_functions", "s", WHOLE_RUN_LIMIT, TEST_FLOOR)
"""The time that ordinary tests spend in the functions that differ. Results call it `time`."""
WHOLE_TEST = MetricSpec("tests", "s", WHOLE_RUN_LIMIT, TEST_FLOOR)
"""This is the whole time of each ordinary test, and of all of them. Results call it `time`."""
MODEL_COUNTS = tuple(
    MetricSpec(name, unit, None, exact=True)
    for name, unit in (("parameters", ""), ("flops", ""), ("activation_bytes", "B"))
)
BY_NAME = {spec.name: spec for spec in (*TABLE, DISPATCH, *STARTUP, CHANGED_FUNCTIONS, WHOLE_TEST)}
RESERVED = (*BY_NAME, "output", "skip")


def declared_count(name: str) -> MetricSpec:
    """A count that a test declares with `perf.count`."""
    return MetricSpec(name, "B" if "bytes" in name else "", COUNT_LIMIT, exact=True)
