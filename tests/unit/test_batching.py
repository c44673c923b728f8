"""One pair's batches, on a fake clock."""

import itertools
import random

import pytest

from perfsuite.gate import batching
from perfsuite.judge import screening
from perfsuite.judge.pairs import Timing
from perfsuite.judge.rules import Rules
from perfsuite.judge.series import Series
from perfsuite.metrics import BY_NAME
from perfsuite.protocol import Timed


def pair(base, head, cost=0.05):
    """Each side is a function from the number of its batch to that batch."""

    def side(batch):
        numbers = itertools.count()
        return lambda calls: batch(next(numbers))

    timing = Timing(0.05, 1.0, watch=True)
    return batching.alternate(
        side(base), side(head), batching.Pace(cost), timing, random.Random(0)
    ).sample


def steady(number):
    return Timed(0.05, 0.05, cpu=0.05, waited=False)


def test_a_drifting_machine_cancels_within_a_pair():
    moments = itertools.count()

    def drifting(number):
        return Timed(cost := 0.05 * (1 + 0.02 * next(moments)), cost)

    sample = pair(drifting, drifting)

    assert sample.head == pytest.approx(sample.base)


def test_time_lost_to_other_programs_is_left_out_if_the_thread_never_waited():
    sample = pair(steady, lambda number: Timed(0.09, 0.09, cpu=0.05, waited=False))

    assert sample.head == pytest.approx(sample.base)


@pytest.mark.parametrize(
    "slowed",
    [
        lambda number: Timed(0.06, 0.06, cpu=0.05, waited=True),
        lambda number: Timed(0.06, 0.06, cpu=0.1, waited=False),
        lambda number: Timed(0.06, 0.06, cpu=None, waited=False),
        lambda number: Timed(0.5, 0.5, cpu=0.05) if number == 15 else steady(number),
    ],
    ids=["waiting", "own_threads", "child_processes", "rare_stall"],
)
def test_what_processor_time_cannot_see_is_not_passed(slowed):
    samples = tuple(pair(steady, slowed) for _ in range(2))

    assert screening.decide(Series(BY_NAME["time"], samples), Rules()) in ("screening", "suspect")


def test_a_call_that_waits_on_the_background_gets_long_batches_and_a_lead_in():
    usual, waiting = batching.Pace(0.02), batching.Pace(0.02, waits_on_background=True)

    assert (usual.size, usual.lead_in, waiting.size) == (1, 0, 10)
    assert waiting.lead_in > 0.02
