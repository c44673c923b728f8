"""A benchmark whose device works on after its call returns, on a fake clock."""

import random

import pytest

from perfsuite.agent.protocol import Done, Outcome, Timed
from perfsuite.common.settings import Settings
from perfsuite.gate.experiments.benchmarks import pair, turns
from perfsuite.gate.experiments.benchmarks.benchmark import BenchmarkItem
from perfsuite.gate.experiments.benchmarks.output_files import OutputFiles
from perfsuite.gate.sides.selection import SelectedTest


def half(whole, dispatch, rng):
    """Five turns, in which the whole time is steady and its dispatch is noisy."""
    waits = [whole - dispatch * rng.lognormvariate(0, 0.25) if dispatch else 0 for _ in range(5)]
    batches = [Timed(whole, whole, device_wait=wait) for wait in waits]
    return pair.Half(Done(Outcome("measured")), turns.Calls(0, batches, batches))


def verdicts(base, head, seed=0, **settings):
    item = BenchmarkItem(SelectedTest("test", Settings(**settings)), OutputFiles())
    item.set_reach(is_reached=False)
    rng = random.Random(seed)
    while item.is_timed and item.pairs < 50:
        halves = half(*base, rng), half(*head, rng)
        item.record(item.reading(halves, None, in_order=True, apart=False))
    return {name: metric.verdict for name, metric in item.report().items() if metric.samples}


def test_noise_does_not_let_a_slower_dispatch_pass():
    found = [verdicts((1, 0.1), (1, 0.16), seed) for seed in range(30)]
    assert found == [{"time": "passed", "dispatch_time": "regressed"}] * 30


def test_noise_does_not_fail_the_same_dispatch():
    found = [verdicts((1, 0.1), (1, 0.1), seed) for seed in range(30)]
    assert found == [{"time": "passed", "dispatch_time": "passed"}] * 30


def test_a_slowdown_of_both_is_one_regression_so_that_accepting_time_is_enough():
    assert verdicts((1, 0.1), (2, 0.2)) == {"time": "regressed"}


@pytest.mark.parametrize("settings", [{"limit": 1.0}, {"limits": {"dispatch_time": None}}])
def test_dispatch_follows_a_wider_limit(settings):
    assert "regressed" not in verdicts((1, 0.1), (1, 0.16), **settings).values()


def test_without_a_device_there_is_no_dispatch():
    assert verdicts((1, 0), (1, 0)) == {"time": "passed"}
