"""Everything about a warm call except its time. These calls are never among the timed ones."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from . import allocator, device, gauges
from .subject import Subject
from .tracing import counting_graph_work

STRETCH_SECONDS = 0.03
SHORT_SECONDS = 0.6
SOAK_SECONDS = 5.0
SOAK_CALLS = (300, 20_000)
"""A soak makes at least the first number of calls if it has the time, and at most the second."""
FEWEST_ROUNDS = 8

Marks = list[tuple[int, dict[str, int]]]
"""Calls so far, and each gauge's reading then."""


def _reading() -> dict[str, int]:
    gc.collect()
    gauges.release_free_memory()
    return {
        "allocated": gauges.allocated(),
        "resident": gauges.resident(),
        "threads": gauges.threads(),
        "files": gauges.files(),
    }


def _rates(marks: Marks, gauge: str) -> list[float]:
    """Growth a call in each of the last three stretches."""
    return [
        (marks[i][1][gauge] - marks[i - 1][1][gauge]) / (marks[i][0] - marks[i - 1][0])
        for i in range(max(1, len(marks) - 3), len(marks))
    ]


def _leaks(marks: Marks) -> dict[str, float]:
    """Only growth that goes on counts: a cache that has filled shows in one stretch at most."""
    steady = {gauge: max(0.0, min(_rates(marks, gauge))) for gauge in marks[0][1]}
    allocated = sorted(_rates(marks, "allocated"))
    return {
        "leak": max(steady["resident"], allocated[(len(allocated) - 1) // 2]),
        "leak.threads": steady["threads"],
        "leak.files": steady["files"],
    }


def _is_level(marks: Marks, floor: float) -> bool:
    found = _leaks(marks)
    calm = all(abs(rate) < floor / 2 for rate in _rates(marks, "allocated")[-2:])
    return calm and found.pop("leak") < floor / 2 and not any(found.values())


def _is_long_enough(marks: Marks, seconds: float, soak: float) -> bool:
    if not soak:
        return len(marks) > 3 and seconds > SHORT_SECONDS
    least, most = SOAK_CALLS
    calls = marks[-1][0]
    return calls >= most or seconds > soak or (calls >= least and seconds > SOAK_SECONDS)


def _watch_growth(subject: Subject, floor: float, soak: float) -> Marks:
    marks: Marks = [(0, _reading())]
    room, started = gauges.Room(), perf_counter()
    least = 1 if subject.cost > 0.25 else 2
    usual = max(least, min(1000, round(STRETCH_SECONDS / max(subject.cost, 1e-9))))
    while True:
        made = marks[-1][0]
        # Short stretches at first, so that three of them fit before a fast leak fills the room.
        fits = min(subject.room, room.calls_left(made)) // 4
        allowed = (subject.rounds - 2) // 3 if subject.rounds is not None else 10**9
        calls = min(max(usual, made // 4), fits if made else subject.room // 4, allowed)
        if calls < 1 and len(marks) > 2:
            return marks
        subject.batch(max(1, calls))
        marks.append((made + max(1, calls), _reading()))
        if len(marks) > 2 and (
            _is_level(marks, floor) or _is_long_enough(marks, perf_counter() - started, soak)
        ):
            return marks


def _peaks(subject: Subject) -> dict[str, Any]:
    """The least of a few calls, because fragmentation and other threads only ever add."""
    seen: dict[str, list[int]] = {"peak_memory": [], "device_memory": []}

    @contextmanager
    def watched() -> Iterator[None]:
        gc.collect()
        gauges.release_free_memory()
        on_device, works, before = device.reset_peak(), gauges.reset_peak(), gauges.peak()
        yield
        if works:
            seen["peak_memory"].append(max(0, gauges.peak() - before))
        if on_device is not None:
            seen["device_memory"].append(max(0, device.peak() - on_device))

    with subject.each_batch_in(watched):
        for _ in range(1 if subject.cost > 0.25 else 2):
            if subject.rounds is None or subject.rounds > 0:
                subject.batch(1)
    found = {name: min(values) for name, values in seen.items() if values}
    return {"peak_memory": "this system cannot reset a process's peak", **found}


def probe(subject: Subject, command: Mapping[str, Any]) -> dict[str, Any]:
    """A number for each metric, or the reason why there is none."""
    found: dict[str, Any] = {}
    before = subject.calls
    with subject.untimed(), allocator.returning_freed_memory(), counting_graph_work() as work:
        if not gauges.AVAILABLE:
            subject.batch(1)
            found["leak"] = "it is measured only on Linux"
        elif subject.rounds is not None and subject.rounds < FEWEST_ROUNDS:
            found["leak"] = f"pedantic needs {FEWEST_ROUNDS} rounds after warm-up to show one"
        elif command["floor"] is not None:
            found = _leaks(_watch_growth(subject, command["floor"], command["soak"]))
        found.update(_peaks(subject))
    calls = max(1, subject.calls - before)
    return {**found, "traces": work.traces / calls, "graph_nodes": work.nodes / calls}
