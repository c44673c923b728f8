"""One pair's batches, on a fake clock."""

import itertools
import math
import random
from dataclasses import replace

import pytest

from perfsuite.agent.protocol import Ready, Timed
from perfsuite.agent.worker.timed_call import TimedCall
from perfsuite.gate.experiments.benchmarks import turns

AS_PLAIN = turns.Timing(0.05, as_plain=True)


def side(batch):
    """`batch` is a function from the number of a batch to that batch."""
    numbers = itertools.count()
    return lambda calls, lead_in, wake_up: replace(batch(next(numbers)), calls=calls)


def calls_of(base, head, counts=(20, 20), timing=AS_PLAIN):
    ready = [Ready(0.05, None, 10**9, plain_calls=count) for count in counts]
    return turns.take([side(base), side(head)], ready, timing, random.Random(0))


def ratio(*sides, **options):
    sample = turns.sample(calls_of(*sides, **options))
    return sample.head / sample.base


def steady(number):
    return Timed(0.05, 0.05, cpu=0.05, waited=False)


def test_a_drifting_machine_cancels_within_a_pair():
    moments = itertools.count()

    def drifting(number):
        return Timed(cost := 0.05 * (1 + 0.02 * next(moments)), cost)

    assert ratio(drifting, drifting) == pytest.approx(1)


def test_time_lost_to_other_programs_is_left_out_if_the_thread_never_waited():
    assert ratio(steady, lambda number: Timed(0.09, 0.09, cpu=0.05, waited=False)) == 1


@pytest.mark.parametrize(
    "slowed",
    [
        Timed(0.06, 0.06, cpu=0.05, waited=True),
        Timed(0.06, 0.06, cpu=0.1, waited=False),
        Timed(0.06, 0.06, cpu=None, waited=False),
    ],
    ids=["waiting", "own_threads", "child_processes"],
)
def test_what_processor_time_cannot_see_counts(slowed):
    assert ratio(steady, lambda number: slowed) == pytest.approx(1.2)


def stalling(number):
    return Timed(20, 20) if number == 150 else steady(number)


@pytest.mark.parametrize(
    ("base", "count", "expected"),
    [(steady, 200, 3), (stalling, 200, 1), (steady, 100, 1)],
    ids=["new", "on_both_sides", "beyond_plain_pytest"],
)
def test_a_pair_meets_the_stalls_that_plain_pytest_would(base, count, expected):
    assert round(ratio(base, stalling, counts=(count, count))) == expected


def test_a_stall_that_only_heads_larger_count_meets_is_seen():
    assert ratio(steady, stalling, counts=(50, 200)) > 2.9


def filling(cost):
    """A cache that serves every call from the 16th on."""
    return lambda number: Timed(seconds := cost if number < 16 else 1e-4, seconds)


@pytest.mark.parametrize(
    ("base", "head", "expected"), [(filling(0.05), steady, 4), (steady, filling(0.06), 0.3)]
)
def test_a_cache_that_one_side_fills_counts_as_under_plain_pytest(base, head, expected):
    assert ratio(base, head, counts=(64, 64)) == pytest.approx(expected, 0.02)


@pytest.mark.parametrize(("counts", "made"), [((90, 120), [120, 120]), ((40, 120), [40, 120])])
def test_counts_of_calls_that_differ_by_noise_are_made_equal(counts, made):
    assert [len(calls.every) for calls in calls_of(steady, steady, counts)] == made


def test_a_much_faster_head_runs_on_in_batches_of_its_own_size():
    _, head = calls_of(steady, lambda number: Timed(1e-6, 1e-6), (20, 10**6))
    assert (sum(batch.calls for batch in head.every), len(head.every) < 200) == (10**6, True)


def test_a_noisy_pair_goes_on_only_while_the_rule_is_in_doubt():
    def noisy(number):
        return Timed(cost := 0.05 * (0.9, 1.1)[number % 2], cost)

    def length(**timing):
        return len(calls_of(steady, noisy, timing=turns.Timing(0.05, **timing))[0].turns)

    assert length(is_decisive=lambda sample: True) == 4 < length() <= 16


def test_a_pair_in_order_goes_on_until_it_rules_out_the_promised_slowdown():
    def paused_once(number):
        return Timed(0.6, 0.6) if number == 3 else steady(number)

    sample = turns.sample(calls_of(steady, paused_once, counts=(2, 2)))

    assert 24 < sample.calls < 100
    assert math.log(sample.head / sample.base) + 2 * 1.4 * sample.error < math.log(1.5)


def test_a_huge_slowdown_gets_one_turn():
    assert [len(c.every) for c in calls_of(steady, lambda number: Timed(4, 4))] == [1, 1]


def test_a_call_that_waits_on_the_background_gets_long_batches_and_a_lead_in():
    asked = set()

    def batch(calls, lead_in, wake_up):
        asked.add((calls, lead_in > 0.02))
        return Timed(0.02, 0.02, calls=calls)

    for waits in (False, True):
        ready = [Ready(0.02, None, 10**9, waits_on_background=waits)] * 2
        turns.take([batch, batch], ready, turns.Timing(0.05), random.Random(0))
    assert asked == {(1, False), (10, True)}


def threaded(seconds_of_call):
    """A side on a fake clock, whose threads take 10 ms to wake after each pause."""
    numbers, clock = itertools.count(), {"now": 0.0, "waking": 0.0}

    def work():
        clock["now"] += seconds_of_call(next(numbers)) + clock["waking"]
        clock["waking"] = 0.0

    call = TimedCall(work, (), {}, lambda: clock["now"], False)

    def batch(calls, lead_in, wake_up):
        clock["waking"] = 0.01
        timed = call.turn(calls, wake_up)
        return replace(timed, cost=timed.seconds, uses_threads=True)

    return batch


@pytest.mark.parametrize(
    "slower",
    [
        lambda n: 0.0015,
        *(lambda n, k=k: 0.001 + 0.0005 * k * (n % k == 0) for k in (2, 3, 4, 5)),
        *(lambda n, k=k: 0.001 + 0.5 * (n == k) for k in range(100, 106)),
    ],
    ids=["each call", *(f"cycle of {k}" for k in (2, 3, 4, 5)), *(f"stall {k}" for k in range(6))],
)
def test_waking_a_calls_threads_does_not_dilute_a_slowdown_and_leaving_it_out_hides_none(slower):
    ready = [Ready(0.003, None, 10**9, plain_calls=1000)] * 2
    sides = [threaded(lambda n: 0.001), threaded(slower)]

    sample = turns.sample(turns.take(sides, ready, AS_PLAIN, random.Random(0)))

    assert sample.base == pytest.approx(0.001, rel=0.02)
    assert sample.head / sample.base > 1.4


def queued(seconds):
    return lambda number: Timed(0.05, 0.05, device_wait=0.05 - seconds)


def test_dispatch_is_read_apart_from_the_devices_work_that_hides_it():
    calls = calls_of(queued(0.01), queued(0.015))
    whole, dispatch = turns.sample(calls), turns.dispatch(calls)
    assert (whole.head / whole.base, dispatch.head / dispatch.base) == pytest.approx((1, 1.5))


def test_turns_go_on_while_only_dispatch_is_noisy():
    def count(head):
        return len(calls_of(queued(0.01), head, timing=turns.Timing(0.05))[0].turns)

    assert count(lambda number: queued(0.005 + 0.01 * (number % 2))(number)) > count(queued(0.01))


def test_sides_that_ran_one_after_the_other_show_dispatch_and_claim_less_precision():
    ready = [Ready(0.05, None, 10**9, plain_calls=5)]
    base, head = (
        turns.take([side(queued(seconds))], ready, AS_PLAIN, random.Random(0))[0]
        for seconds in (0.01, 0.02)
    )
    sample = turns.dispatch([base, head])
    assert math.isclose(sample.head / sample.base, 2)
    assert sample.error >= 0.03


def after_pytest_benchmark(plain, head=steady):
    """pytest-benchmark has timed 40 calls of `plain` seconds each on head."""
    rounds = [Timed(plain, plain, calls=40)]
    ready = [Ready(0.05, None, 10**9, plain_calls=40)] * 2
    ready[1] = replace(ready[1], early=rounds, is_timed=True)
    calls = turns.take([side(steady), side(head)], ready, AS_PLAIN, random.Random(0))
    sample = turns.sample(calls)
    return round(sample.head / sample.base, 2), len(calls[1].turns), len(calls[0].every)


@pytest.mark.parametrize(
    ("plain", "expected"), [(0.05, (1, 4, 40)), (0.065, (1, 40, 40)), (0.075, (1.5, 40, 40))]
)
def test_pytests_own_calls_are_heads_long_run_and_doubt_is_settled_by_more_turns(plain, expected):
    assert after_pytest_benchmark(plain) == expected


def test_a_stall_that_pytest_benchmark_met_is_met_again_in_turns():
    def head(number):
        return Timed(0.35, 0.35) if number % 20 == 19 else steady(number)

    assert after_pytest_benchmark(0.065, head)[0] > 1.2


@pytest.mark.parametrize(("base", "head", "expected"), [(0, 0.1, 0), (0.9, 1, 0), (0, 1, 1)])
def test_only_a_head_that_alone_works_through_the_others_turns_disturbs_them(base, head, expected):
    calls = calls_of(
        *(lambda n, b=busy: replace(steady(n), busy_meanwhile=b) for busy in (base, head))
    )

    assert turns.is_disturbed(*calls) == expected


@pytest.mark.parametrize(("heads_faults", "expected"), [(7000, 1), (0, 2)])
def test_page_faults_that_only_base_pays_hide_no_slowdown_in_pytests_run(heads_faults, expected):
    def faulting(faults):
        return side(lambda number: Timed(0.05, 0.05, faults=faults, kernel_share=0.5))

    base = Ready(0.05, None, 10**9, plain_calls=5)
    head = replace(base, early=[Timed(0.05, 0.05, calls=5)], is_timed=True)
    calls = turns.take(
        [faulting(7000), faulting(heads_faults)], [base, head], AS_PLAIN, random.Random(0)
    )

    assert turns.sample(calls).head / turns.sample(calls).base == pytest.approx(expected)


def test_a_brief_benchmark_takes_as_many_calls_as_plain_pytest_and_few_more():
    ready = [Ready(1e-5, None, 10**9, plain_calls=1000, effort=1 / 6)] * 2
    sides = [side(lambda number, cost=cost: Timed(cost, cost)) for cost in (1e-5, 1.5e-5)]

    sample = turns.sample(turns.take(sides, ready, AS_PLAIN, random.Random(0)))

    assert 800 < sample.calls <= 1100
    assert sample.head / sample.base == pytest.approx(1.5)
