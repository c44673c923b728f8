"""One benchmark's pair: bringing the sides to the call, timing and probing it, and its reading."""

import logging
import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from perfsuite.agent import protocol
from perfsuite.common import metrics
from perfsuite.gate import phases
from perfsuite.gate.experiments.benchmarks import turns
from perfsuite.gate.judge.series import is_huge
from perfsuite.gate.results.gate_result import Sample
from perfsuite.gate.sides.side import EndedError, Side
from perfsuite.gate.sides.walk import Turn

_log = logging.getLogger(__name__)

PEAK = metrics.BY_NAME["peak_memory"]
MORE_PEAKS = 3
"""In order, a thread's first use of its own heap can pass for a peak, and refuting it is costly."""


@dataclass(frozen=True)
class Half:
    """What one side showed."""

    done: protocol.Done
    calls: turns.Calls | None = None
    readings: protocol.Readings | None = None


@phases.phase("fixtures and warm-up")
def start(
    arms: Sequence[Turn], *, in_turn: bool = False, slowdown: float = 0.0, **options: Any
) -> list[protocol.Ready] | None:
    """Bring the sides to their call. It returns None if one of them ends before that."""
    ready: dict[str, protocol.Ready | None] = {}
    shuffled = random.sample(arms, len(arms))
    for group in [[arm] for arm in shuffled] if in_turn else [shuffled]:
        for arm in group:
            arm.begin(pause=True, slowdown=slowdown * (arm.side.name == "head"), **options)
        ready |= {
            arm.side.name: arm.side.answer_if_any(protocol.Ready) for arm in arms if arm in group
        }
    found = [answer for arm in arms if (answer := ready[arm.side.name])]
    return found if len(found) == len(arms) else None


@phases.phase("assertions and teardown")
def finish(arms: Sequence[Turn]) -> list[protocol.Done]:
    for arm in arms:
        arm.side.tell(protocol.Finish())
    return [arm.side.done() for arm in arms]


def _batches(side: Side, processor: int) -> turns.Batch:
    def batch(calls: int, lead_in: float, wake_up: float) -> protocol.Timed:
        side.tell(protocol.Batch(calls, processor, lead_in, wake_up))
        return side.answer(protocol.Timed)

    return batch


def _read(arms: Sequence[Turn], command: protocol.Probe) -> list[dict[str, float | str]]:
    """Both are probed at once, since nothing is timed."""
    for arm in arms:
        arm.side.tell(command)
    answers = [arm.side.answer_if_any(protocol.Probed) for arm in arms]
    return [dict(answer.readings if answer else {}) for answer in answers]


def _peaks(readings: Sequence[protocol.Readings]) -> list[float]:
    return [peak for found in readings if isinstance(peak := found.get(PEAK.name), int | float)]


@phases.phase("probing")
def _probe(arms: Sequence[Turn], command: protocol.Probe) -> list[dict[str, float | str]]:
    readings = _read(arms, command)
    for _ in range(MORE_PEAKS if command.quick else 0):
        if len(peaks := _peaks(readings)) < 2 or peaks[1] <= peaks[0] + PEAK.floor:
            break
        for first, again in zip(readings, _read(arms, replace(command, probes=("peaks",)))):  # noqa: B905
            first[PEAK.name] = min(_peaks([first, again]))
    return readings


def measure(
    arms: Sequence[Turn],
    ready: Sequence[protocol.Ready] | None,
    timing: turns.Timing | None,
    probe: protocol.Probe | None = None,
    *,
    probes_if_huge: bool = False,
    on_timed: Callable[[Sequence[turns.Calls]], None] = lambda calls: None,
) -> list[Half]:
    """Time and probe the sides that wait at their call, and let their tests end."""
    calls: Sequence[turns.Calls | None] = [None] * len(arms)
    readings: Sequence[protocol.Readings | None] = [None] * len(arms)
    with suppress(EndedError):
        if ready and timing:
            # A virtual machine's processors differ in speed, so both start each batch on one.
            processor, rng = random.randrange(2**16), random.Random()
            batches = [_batches(arm.side, processor) for arm in arms]
            calls = found = turns.take(batches, ready, timing, rng)
            _log.debug("%s: %s", arms[0].test, ", ".join(map(str, found)))
            on_timed(found)
            if is_huge(*(turns.mean(found[n].turns) for n in (0, -1))) and not probes_if_huge:
                probe = None
        if ready and probe:
            readings = _probe(arms, probe)
    return list(map(Half, finish(arms), calls, readings))


def declared_counts(half: Half) -> dict[str, float]:
    counts = half.done.call.extra_info.get("counts") if half.done.call else None
    return {
        f"count.{name}" if name in metrics.RESERVED else name: value
        for name, value in (counts.items() if isinstance(counts, dict) else ())
        if isinstance(value, int | float)
    }


def _paired(base: float | str, head: float | str) -> Sample | str:
    if isinstance(base, str) or isinstance(head, str):
        return base if isinstance(base, str) else str(head)
    return Sample(max(0.0, base), max(0.0, head))


def samples(base: Half, head: Half, probe: protocol.Probe | None) -> Mapping[str, Sample | str]:
    """By metric. An empty reason means that the metric does not apply, as off a GPU."""
    found: dict[str, Sample | str] = {}
    if base.calls and head.calls and not turns.is_disturbed(base.calls, head.calls):
        found["time"] = turns.sample([base.calls, head.calls])
        found[metrics.DISPATCH.name] = turns.dispatch([base.calls, head.calls])
    if base.done.call and head.done.call and not head.done.trace:  # The tracer slows it.
        found["first_call"] = Sample(base.done.call.first, head.done.call.first)
    if probe and base.readings is not None and head.readings is not None:
        for name in (spec.name for spec in metrics.TABLE if spec.probe in probe.probes):
            read = _paired(base.readings.get(name, ""), head.readings.get(name, ""))
            found[name] = read if isinstance(read, str) else replace(read, long=probe.soak > 0)
    before, after = declared_counts(base), declared_counts(head)
    for name in before | after:
        found[name] = _paired(*(c.get(name, "only one side declares it") for c in (before, after)))
    return found
