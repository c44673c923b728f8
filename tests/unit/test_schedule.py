"""The scheduler and the pair, driven by a fake bench and a fake clock."""

import random

import pytest
from perfsuite.gate.roster import Entry
from perfsuite.gate.schedule import Schedule

from perfsuite.gate import pair
from perfsuite.judge.verdicts import Outcome
from perfsuite.results.gate_result import Sample
from perfsuite.settings import Settings

PROBED = ("peak_memory", "device_memory", "leak", "traces", "graph_nodes")


class FakeSide:
    def __init__(self, name):
        self.name = name

    def end_runner(self):
        pass


class FakeBench:
    forks = True
    sides = base, head = FakeSide("base"), FakeSide("head")

    def __init__(self, ratios):
        self.ratios, self.now, self.order = ratios, 0.0, []

    def together(self, errand, following):
        entry = errand.entry
        self.now += 1
        self.order.append(entry.id)
        entry.pairs += 1
        entry.outcomes = dict.fromkeys(("base", "head"), Outcome("measured"))
        entry.docket.output.skip("")
        entry.time.add(Sample(1, self.ratios[entry.id], errand.plan.fresh))

    def renew(self, *, fresh):
        self.now += 5 * fresh

    def end_runners(self):
        pass

    def visit(self, entry, action):
        pass


def run(ratios, budget):
    bench = FakeBench(ratios)
    entries = [Entry(name, Settings(limits=dict.fromkeys(PROBED))) for name in ratios]
    Schedule(bench, entries, budget, 5, clock=lambda: bench.now).run()
    return bench, {entry.id: entry.time for entry in entries}


def test_every_benchmark_gets_a_pair_before_any_gets_a_second():
    bench, trials = run(dict.fromkeys("abcd", 1.0), budget=6)

    assert "".join(bench.order) == "abcdab"
    assert {trial.verdict for trial in trials.values()} == {"inconclusive"}


def test_500_benchmarks_take_no_more_pairs_each_than_50():
    few, many = (run({str(n): 1.0 for n in range(count)}, 1e9)[0] for count in (50, 500))

    assert len(many.order) == 10 * len(few.order) == 1500


def test_only_suspects_cost_fresh_interpreters():
    _, trials = run({"same": 1.0, "slow": 1.2}, 1e9)

    assert [trial.verdict for trial in trials.values()] == ["passed", "regressed"]
    assert [sum(s.fresh for s in trial.samples) for trial in trials.values()] == [0, 8]


def test_a_drifting_machine_cancels_within_a_pair():
    calls = []

    def side(name):
        def batch(count):
            calls.append(name)
            cost = 0.05 * (1 + 0.02 * len(calls))
            return pair.Timed(cost, cost)

        return batch

    plan, pace = pair.Plan(0.05, 1.0), pair.Pace(0.05, None)
    sample = pair.alternate(side("base"), side("head"), pace, plan, random.Random(0))

    assert calls.count("base") == calls.count("head")
    assert sample.head == pytest.approx(sample.base)
