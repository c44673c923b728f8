"""A test that waits at its benchmark call, and does what the gate asks until it may go on."""

from __future__ import annotations

from dataclasses import replace
from time import perf_counter, process_time
from typing import Protocol

from .. import protocol
from ..runtime import gauges
from . import probes, processors, profiling
from .timed_call import WARM_SECONDS, TimedCall


class ToGate(Protocol):
    def send(self, reply: protocol.Reply) -> None: ...

    def receive(self) -> protocol.Command: ...


def ready(call: TimedCall, plain_calls: int, trace: protocol.Trace | None) -> protocol.Ready:
    pace = call.cost, call.rounds, call.room, call.waits_on_background
    return protocol.Ready(*pace, plain_calls, call.early, trace, call.effort)


def serve(call: TimedCall, channel: ToGate, tree: str) -> None:
    room, warm = gauges.Room(), call.calls
    while True:
        since, used = perf_counter(), process_time()
        command = channel.receive()
        if isinstance(command, protocol.Batch):
            busy = (process_time() - used) / max(perf_counter() - since, WARM_SECONDS)
            processors.move_to(command.processor)
            call.lead_in(command.lead_in)
            timed = call.turn(command.calls, command.wake_up)
            left = room.calls_left(call.calls - warm)
            call.room = left + call.calls - warm
            channel.send(
                replace(timed, room=left, busy_meanwhile=busy, uses_threads=call.uses_threads)
            )
        elif isinstance(command, protocol.Probe):
            channel.send(protocol.Probed(probes.run(call, command)))
        elif isinstance(command, protocol.Profile):
            channel.send(profiling.Profiler(call, tree).run(command))
        else:
            return
