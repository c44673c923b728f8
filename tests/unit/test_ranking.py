"""The ranking rule, and the rounds that feed it, on simulated times."""

import math
import random

import pytest
from scipy import stats

from perfsuite.judge import student
from perfsuite.judge.contest_plan import ContestPlan
from perfsuite.judge.pairs import ArmResult, PairResult
from perfsuite.judge.ranking import Contest
from perfsuite.protocol import Outcome
from perfsuite.results.gate_result import Sample
from perfsuite.studies.rank.rounds import Rounds


@pytest.mark.parametrize("degrees", [1, 2, 3, 8, 57, 600])
@pytest.mark.parametrize("chance", [0.05, 1e-4])
def test_students_t(chance, degrees):
    assert student.critical(chance, degrees) == pytest.approx(
        stats.t.isf(chance / 2, degrees), 1e-5
    )


def play(truth, noise, rng):
    """The machine's speed differs threefold between pairs."""
    plan = ContestPlan(dict.fromkeys(truth, 1), 0.05)

    def pair(link):
        speed = rng.uniform(1, 3)
        return tuple(speed * truth[name] * math.exp(rng.gauss(0, noise[name])) for name in link)

    while plan.links():
        plan.record(list(map(pair, plan.links())))
    return plan


@pytest.mark.parametrize("noise", [[0.1] * 2, [0.1] * 6, [0.2, 0.2, 0.01, 0.01, 0.01, 0.01]])
def test_equal_ways_seldom_get_different_ranks_and_the_intervals_hold_together(noise):
    rng, names = random.Random(0), "abcdef"[: len(noise)]
    runs = [
        play(dict.fromkeys(names, 1), dict(zip(names, noise, strict=True)), rng) for _ in range(100)
    ]

    standings = [plan.contest.standings() for plan in runs]

    assert sum(one[-1].rank > 1 for one in standings) <= 2
    assert sum(any(way.ratio.low > 1 for way in one) for one in standings) <= 5


def test_real_differences_are_found_and_a_clear_one_takes_few_rounds():
    truth = {"slow": 50, "a": 1, "near_a": 1.02, "middle": 1.3}

    plan = play(truth, dict.fromkeys(truth, 0.015), random.Random(0))

    found = {one.name: one for one in plan.contest.standings()}
    assert {name: one.rank for name, one in found.items()} == {
        "a": 1,
        "near_a": 1,
        "middle": 2,
        "slow": 3,
    }
    assert found["slow"].ratio.low < 50 < found["slow"].ratio.high
    assert (len(plan.rounds["slow"]), found["near_a"].tie) == (4, "within_limit")


def test_each_kind_of_tie_is_named():
    def ties(**rounds):
        return [(one.rank, one.tie) for one in Contest(rounds, 0.05).standings()][1:]

    assert ties(a=[1] * 20, b=[1.03] * 20) == [(1, "within_limit")]
    assert ties(a=[1] * 4, b=[0.8, 2, 1, 1.5]) == [(1, "undecided")]
    assert ties(a=[1], b=[9]) == [(1, "undecided")]
    assert ties(a=[1] * 20, b=[1.04] * 20, c=[1.08] * 20)[1] == (1, "through_others")


class Source:
    start_cost = 0

    def __init__(self, works):
        self.works, self.sides = works, set()

    def measure(self, requests):
        for request in requests:
            tests = request.base, request.head
            ok = [self.works(test, request.conditions) for test in tests]
            arms = [ArmResult(Outcome("measured" if one else "failed", "no luck")) for one in ok]
            self.sides.add(tests)
            yield request, PairResult(*arms, Sample(*map(len, tests)) if all(ok) else None)


def test_a_way_that_fails_in_pairs_is_named_and_one_that_needs_the_machine_gets_it():
    costs = {"a": 1, "bb": 2, "ccc": 3, "dddd": 4}
    source = Source(lambda test, how: test != "bb" and (test != "ccc" or how.exclusive))
    plan = ContestPlan(costs, 0.05)
    rounds = Rounds(
        source, [plan], costs, dict.fromkeys(costs, 1), 0.05, lambda: 1, _rng=random.Random(0)
    )

    rounds.run()

    assert [(one.id, one.reason) for one in rounds.failed] == [("bb", "no luck")]
    assert [round(one.ratio.value, 6) for one in plan.contest.standings()] == [1, 3, 4]
    assert "ccc failed in a pair, so it was run with no other way alive: no luck" in rounds.notes
    assert {("a", "ccc"), ("ccc", "a")} <= source.sides
