"""Decisions, on seeded and recorded samples."""

import random

import pytest
from perfsuite.judge.trial import Trial, share_false_alarms
from scipy import stats

from perfsuite.judge import resampling, signed_rank, verdicts
from perfsuite.judge.verdicts import Outcome
from perfsuite.results.gate_result import Metric, Sample
from perfsuite.settings import Acceptance


@pytest.mark.parametrize("count", [3, 7, 14, 28])
def test_the_signed_rank_test_agrees_with_scipy(count):
    rng = random.Random(count)
    values = [rng.gauss(0.3, 1) for _ in range(count)]

    expected = stats.wilcoxon(values, alternative="greater", method="exact").pvalue

    assert signed_rank.p_above(values, 0) == pytest.approx(expected)


def test_the_interval_covers_the_truth_95_times_in_100():
    rng = random.Random(0)
    for count in (4, 10):
        bounds = [
            signed_rank.interval([rng.gauss(0, 1) for _ in range(count)]) for _ in range(1000)
        ]
        assert 930 <= sum(low <= 0 <= high for low, high in bounds) <= 975


def noise(benchmarks, spread):
    rng = random.Random(1)
    values = [rng.gauss(0, spread) * (4 if rng.random() < 0.1 else 1) for _ in range(500)]
    return [values] * benchmarks


@pytest.mark.parametrize("benchmarks", [1, 20])
def test_unchanged_code_rarely_fails_whatever_the_suites_size(benchmarks):
    rng = random.Random(2)
    runs = [resampling.simulate(noise(benchmarks, 0.1), 0.05, 0, rng) for _ in range(100)]

    assert sum(any(one.verdict == "regressed" for one in run) for run in runs) <= 1


def test_twice_the_limit_is_nearly_always_caught():
    rng = random.Random(3)
    trials = [t for _ in range(25) for t in resampling.simulate(noise(8, 0.04), 0.05, 0.1, rng)]

    assert sum(one.verdict == "regressed" for one in trials) >= 0.9 * len(trials)


def feed(trial, base, head, *, fresh):
    while trial.wants(fresh=fresh):
        trial.add(Sample(base, head, fresh))
    return trial.state


def test_a_bias_that_forks_share_convicts_nobody():
    trial = Trial(0.05)

    assert feed(trial, 1, 1.3, fresh=False) == "suspect"
    assert feed(trial, 1, 1.0, fresh=True) == "passed"


@pytest.mark.parametrize(
    ("base", "head", "state"),
    [(0, 9e6, "passed"), (1e6, 9e6, "passed"), (1e9, 1.05e9, "passed"), (0, 12e6, "suspect")],
)
def test_memory_must_pass_both_its_limit_and_its_floor(base, head, state):
    assert feed(Trial(0.1, "B", floor=10e6), base, head, fresh=False) == state


def test_suspects_and_shards_share_one_budget():
    trials = [Trial(0.05, state="suspect"), Trial(0.05, state="suspect"), Trial(0.05)]

    share_false_alarms(trials, shards=5)

    assert [one.alpha for one in trials[:2]] == [0.001, 0.001]


def time(verdict, head):
    return {"time": Metric(verdict, "s", 1.0, head, head, limit=0.05)}


@pytest.mark.parametrize(
    ("base", "head", "metrics", "verdict", "codes"),
    [
        ("measured", "failed", {}, "broken", (1, 1)),
        ("failed", "failed", {}, "skipped", (0, 3)),
        ("skipped", "skipped", {}, "skipped", (0, 0)),
        ("measured", "skipped", {}, "skipped", (0, 3)),
        ("absent", "measured", {}, "new", (0, 0)),
        ("unknown", "absent", {}, "removed", (0, 3)),
        ("unknown", "unknown", {}, "inconclusive", (2, 2)),
        ("measured", "measured", time("inconclusive", 1.07), "inconclusive", (0, 3)),
        ("measured", "measured", time("inconclusive", 1.11), "inconclusive", (2, 2)),
        ("measured", "measured", time("regressed", 1.2), "accepted", (0, 0)),
        ("measured", "measured", time("regressed", 1.4), "regressed", (1, 1)),
        ("measured", "measured", time("improved", 0.5), "improved", (0, 0)),
    ],
)
def test_the_verdict_table(base, head, metrics, verdict, codes):
    accepted = [Acceptance("*", 1.3, "why")]
    for strict, code in zip((False, True), codes, strict=True):
        found = verdicts.judge(
            "a", Outcome(base), Outcome(head), metrics, acceptances=accepted, strict=strict
        )
        assert (found.verdict, found.exit_code) == (verdict, code)


def test_exit_1_wins_over_2_and_2_over_3():
    assert [verdicts.worst_exit(codes) for codes in ([3, 2, 1], [0, 3, 2], [])] == [1, 2, 0]
