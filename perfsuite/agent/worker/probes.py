"""Everything about a warm call except its time. These calls are never among the timed ones.

A probe is a public function here that a row of `metrics.py` names. It makes the calls that it
needs, and returns each of its metrics for one call, or the reason why there is no value.
"""

from __future__ import annotations

import functools
import gc
import mmap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from time import perf_counter

from ..protocol import LEAK_FLOOR, Probe, Readings
from ..runtime import allocator, device, frameworks, gauges, polling, system
from ..runtime.graph_work import recording, why_uncounted
from .timed_call import TimedCall

STRETCH_SECONDS = 0.03
SHORT_SECONDS = 0.6
LONGEST_STRETCH_SECONDS = 1.0
LEAST_GROWTH = 8000
"""Bytes in one stretch. Less may be the probe's own, or a page that is touched late."""
FEWEST_ROUNDS = 8
KNOWN_BYTES = 4 * 2**20
NO_ROUNDS = "pedantic has too few rounds to read it"

Marks = list[tuple[int, dict[str, int]]]
"""Calls so far, and each gauge's reading then."""


def _free_memory(command: Probe) -> None:
    gc.collect(1 if command.quick else 2)
    gauges.release_free_memory()


def _reading(command: Probe) -> dict[str, int]:
    _free_memory(command)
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


def _growth(marks: Marks) -> dict[str, float]:
    """Only growth that goes on counts: a cache that has filled shows in one stretch at most."""
    steady = {gauge: max(0.0, min(_rates(marks, gauge))) for gauge in marks[0][1]}
    allocated = sorted(_rates(marks, "allocated"))
    return {
        "leak": max(steady["resident"], allocated[(len(allocated) - 1) // 2]),
        "leak.threads": steady["threads"],
        "leak.files": steady["files"],
    }


def _floor(call: TimedCall, marks: Marks, command: Probe) -> float:
    """Per call."""
    if command.leak_floor_per_second is None:
        return command.leak_floor
    visible = LEAST_GROWTH / (marks[-1][0] - marks[-2][0])
    return min(command.leak_floor, max(command.leak_floor_per_second * call.wall, visible))


def _is_level(marks: Marks, floor: float) -> bool:
    found = _growth(marks)
    calm = all(abs(rate) < floor / 2 for rate in _rates(marks, "allocated")[-2:])
    return calm and found.pop("leak") < floor / 2 and not any(found.values())


def _is_long_enough(marks: Marks, seconds: float, command: Probe) -> bool:
    if command.soak:
        return seconds > command.soak
    return len(marks) > 3 and (command.quick or seconds > SHORT_SECONDS)


def _calls(call: TimedCall, command: Probe, *, most: int) -> int:
    """Those of one stretch."""
    least = 1 if call.cost > 0.25 or command.quick else 2
    seconds = STRETCH_SECONDS * (call.effort / 3 if command.quick else 1)
    return max(least, min(most, round(seconds / max(call.cost, 1e-9))))


def _watch_growth(call: TimedCall, command: Probe) -> Marks:
    marks: Marks = [(0, _reading(command))]
    room, started = gauges.Room(), perf_counter()
    usual = longest = 0
    while True:
        # A batch that the system interrupted overstates the cost, and short stretches hide a leak.
        made, usual = marks[-1][0], max(usual, _calls(call, command, most=10**6))
        # Short stretches at first, so that three of them fit before a fast leak fills the room.
        fits = min(call.room, room.calls_left(made)) // 4
        allowed = (call.rounds - 3) // 3 if call.rounds is not None else 10**9
        longer = min(made // 4, int(LONGEST_STRETCH_SECONDS / call.wall))
        calls = min(max(usual, longer), fits if made else call.room // 4, allowed)
        longest = max(longest, calls)
        # The last stretches decide, and those that fit in the last of the room would show little.
        if (calls < 1 and len(marks) > 2) or (fits < longest // 4 and len(marks) > 3):
            return marks
        call.batch(max(1, calls))
        marks.append((made + max(1, calls), _reading(command)))
        if len(marks) > 2 and (
            _is_level(marks, _floor(call, marks, command))
            or _is_long_enough(marks, perf_counter() - started, command)
        ):
            return marks


@functools.cache
def _blind_gauges() -> set[str]:
    """Those that miss a block of known size, as in a sandbox whose /proc is incomplete."""
    gauges.release_free_memory()
    resets, peak, resident = gauges.reset_peak(), gauges.peak(), gauges.resident()
    with mmap.mmap(-1, KNOWN_BYTES) as block:
        for offset in range(0, KNOWN_BYTES, mmap.PAGESIZE):
            block[offset] = 1
        rises = {"peak": resets and gauges.peak() - peak, "resident": gauges.resident() - resident}
    polling.stop_all()
    return {name for name, rise in rises.items() if rise < KNOWN_BYTES / 2}


def leaks(call: TimedCall, command: Probe) -> Readings:
    if "resident" in _blind_gauges():
        return {"leak": "neither /proc nor psutil shows this process's memory"}
    if call.rounds is not None and call.rounds < FEWEST_ROUNDS:
        return {"leak": f"pedantic needs {FEWEST_ROUNDS} rounds after warm-up to show one"}
    gauges.watch_allocations()
    marks = _watch_growth(call, command)
    polling.stop_all()
    return {**_growth(marks), LEAK_FLOOR: _floor(call, marks, command)}


@contextmanager
def _watching_peaks(
    call: TimedCall, command: Probe, found: dict[str, float | str]
) -> Iterator[None]:
    """The least of a few batches counts, since fragmentation and other threads only ever add."""
    seen: dict[str, list[int]] = {"peak_memory": [], "device_memory": []}
    blind = _blind_gauges()

    @contextmanager
    def watched() -> Iterator[None]:
        call.result = None
        _free_memory(command)
        on_device, works, before = device.reset_peak(), gauges.reset_peak(), gauges.peak()
        yield
        if works and "peak" not in blind:
            seen["peak_memory"].append(max(0, gauges.peak() - before))
        if on_device is not None:
            seen["device_memory"].append(max(0, device.peak() - on_device))

    with call.each_batch_in(watched):
        yield
    polling.stop_all()
    why = "this system does not show a process's peak" if "peak" in blind else NO_ROUNDS
    found |= {"peak_memory": why, **{name: min(values) for name, values in seen.items() if values}}


@contextmanager
def _counting_graph_work(call: TimedCall, found: dict[str, float | str]) -> Iterator[None]:
    before = call.calls
    with recording("traces") as traces, recording("graph_nodes") as nodes:
        yield
    calls = call.calls - before
    for name, counted in (("traces", traces), ("graph_nodes", nodes)):
        found[name] = why_uncounted(name) or (len(counted) / calls if calls else NO_ROUNDS)


def _make_calls(call: TimedCall, count: int) -> None:
    for _ in range(count):
        if call.can_repeat:
            call.batch(1)


def peaks(call: TimedCall, command: Probe) -> Readings:
    found: dict[str, float | str] = {}
    with _watching_peaks(call, command, found):
        _make_calls(call, _calls(call, command, most=2))
    return found


def graph_work(call: TimedCall, command: Probe) -> Readings:
    found: dict[str, float | str] = {"traces": 0, "graph_nodes": 0}
    if frameworks.loaded():
        with _counting_graph_work(call, found):
            _make_calls(call, max(2 - command.quick, _calls(call, command, most=10)))
    return found


def _all_at_once(call: TimedCall, command: Probe) -> Readings:
    """The peak and the graph's work are read from the calls that the probe of leaks makes."""
    found: dict[str, float | str] = {}
    with _watching_peaks(call, command, found), _counting_graph_work(call, found):
        found |= leaks(call, command)
    return found


@contextmanager
def _frozen_heap() -> Iterator[None]:
    """Each reading collects garbage, and a pass over TensorFlow's objects takes 0.1 s."""
    if gc.get_freeze_count() > 5000:  # The project has frozen them, and they must stay so.
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        # Until a full pass, the collector takes the heap for a small one, and runs more often.
        gc.collect()


def run(call: TimedCall, command: Probe) -> Readings:
    readings: dict[str, float | str] = {}
    with call.untimed(), ExitStack() as stack:
        if not command.quick:
            stack.enter_context(allocator.returning_freed_memory())
            stack.enter_context(_frozen_heap())
        probes = [globals()[name] for name in command.probes]
        shared = [leaks, peaks, graph_work]
        # Off Linux, a peak is read by a thread and a tracer, which would disturb the other gauges.
        can_share = system.LINUX and call.rounds is None and "resident" not in _blind_gauges()
        if (
            command.quick
            and can_share
            and call.cost > STRETCH_SECONDS / 3
            and set(probes) >= set(shared)
        ):
            probes = [_all_at_once, *(probe for probe in probes if probe not in shared)]
        for probe in probes:
            readings.update(probe(call, command))
    return readings
