import itertools
import time

import pytest

from perfsuite.agent.protocol import LEAK_FLOOR, Probe
from perfsuite.agent.runtime import gauges
from perfsuite.agent.worker import probes
from perfsuite.agent.worker.timed_call import TimedCall


def test_an_interrupted_warm_up_does_not_hide_a_small_leak():
    kept = [None]

    def leak():
        kept[0] = (kept[0], None)

    call = TimedCall(leak, (), {}, time.perf_counter, False)
    call.batch(1)
    call.cost = call.wall = 0.002

    readings = probes.leaks(call, Probe((), 5e3, 1e6, 0))

    assert readings["leak"] > 30 > readings[LEAK_FLOOR]


@pytest.mark.parametrize("calls_a_step", [1, 100])
def test_a_leak_that_fills_the_room_is_still_seen(calls_a_step, monkeypatch):
    monkeypatch.setattr(gauges, "MAX_GROWTH", 50e6)
    kept, calls = [], itertools.count()

    def leak():
        sum(range(1000))
        if next(calls) % calls_a_step == 0:
            kept.append(b"x" * (1000 * calls_a_step))

    call = TimedCall(leak, (), {}, time.perf_counter, False)
    call.batch(1)
    call.cost = call.wall = 2e-5

    readings = probes.leaks(call, Probe((), 5e3, 1e6, soak=40))

    assert readings["leak"] > 500 > readings[LEAK_FLOOR]
