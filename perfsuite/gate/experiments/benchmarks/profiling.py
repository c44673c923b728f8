"""Profiling a benchmark that has regressed, while its sides wait at the call."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress

from perfsuite.agent import protocol
from perfsuite.common.metrics import MetricSpec
from perfsuite.gate import phases
from perfsuite.gate.judge.causes import Profile
from perfsuite.gate.judge.item import Item
from perfsuite.gate.sides.side import EndedError
from perfsuite.gate.sides.walk import Turn

PROFILES = 8
PROFILE_SECONDS = 0.06
OBSERVED_SECONDS = 0.15
SLOW_CALL_SECONDS = 1.0
"""A slower call gets only the profiler of functions, since each profiler makes the call again."""


def _commands(
    item: Item, specs: Sequence[MetricSpec], ready: Sequence[protocol.Ready]
) -> list[tuple[protocol.Profile, int]]:
    """Each profile that is wanted, and how often it is taken."""
    cost = max(1e-9, *(side.cost for side in ready))
    wanted = [(spec, name) for spec in specs for name in spec.profilers]
    repeats = max(1, min(PROFILES, int(SLOW_CALL_SECONDS / cost)))
    # A slowdown that shows only in order may be a rare stall, which takes as many calls to meet.
    least = min(side.plain_calls for side in ready) // repeats if item.needed_order else 1
    most = min((side.rounds for side in ready if side.rounds is not None), default=10**9)
    found = []
    for spec, profiler in wanted:
        if cost > SLOW_CALL_SECONDS and profiler in ("other_threads", "ops", "observed"):
            continue
        is_noisy = spec.unit == "s" or spec.name == "leak"
        count = repeats if is_noisy and profiler not in ("threads", "observed") else 1
        calls = max(least, min(1000, math.ceil(PROFILE_SECONDS / cost)))
        if profiler == "observed":
            calls = max(3, min(100_000, math.ceil(OBSERVED_SECONDS / cost)))
        calls = 1 if spec.unit == "B" else max(1, min(calls, most // count // len(wanted)))
        found.append((protocol.Profile(profiler, spec.name, calls), count))
    return found


@phases.phase("profiling")
def take(
    item: Item,
    specs: Sequence[MetricSpec],
    arms: Sequence[Turn],
    ready: Sequence[protocol.Ready],
    seconds: float,
) -> list[Profile]:
    """After half of `seconds`, each profiler gets only one turn."""
    deadline, profiles = time.monotonic() + seconds / 2, [Profile() for _ in arms]
    with suppress(EndedError):
        for command, count in _commands(item, specs, ready):
            for turn in range(count):
                for arm, profile in list(zip(arms, profiles, strict=True))[
                    :: 1 if turn % 2 else -1
                ]:
                    arm.side.tell(command)
                    found = arm.side.answer(protocol.Profiled)
                    profile.add(command.metric, command.profiler, found.places)
                    profile.stacks += found.stacks
                    profile.facts += found.facts
                if time.monotonic() > deadline:
                    profiles[-1].is_cut_short |= turn + 1 < count
                    break
    return profiles
