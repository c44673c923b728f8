"""The real loop and rule, on recorded noise. `SIMULATED_RUNS=4000 pytest -s` prints the rates."""

import json
import os
import random
from dataclasses import replace
from pathlib import Path

import pytest

from perfsuite.common import thresholds
from perfsuite.common.metrics import BY_NAME, declared_count
from perfsuite.gate.judge.goals import Goal, Row
from perfsuite.gate.judge.rule import Decision
from perfsuite.gate.results.gate_result import Sample
from perfsuite.gate.simulation import Simulation

RUNS = int(os.environ.get("SIMULATED_RUNS", "1000"))
NOISE = json.loads((Path(__file__).parents[1] / "samples/noise.json").read_text())
TIME = BY_NAME["time"]
ROWS = {
    Row.REACHED_BENCHMARK: ("benchmarks", TIME),
    Row.OTHER_BENCHMARK: ("benchmarks", TIME),
    Row.DISPATCH: ("benchmarks", replace(TIME, limit=thresholds.WHOLE_RUN_LIMIT)),
    Row.QUICK_COMMAND: ("command", TIME),
    Row.SLOW_COMMAND: ("command", TIME),
    Row.TESTS: ("tests", replace(TIME, limit=thresholds.WHOLE_RUN_LIMIT)),
    Row.WHOLE_TEST: ("tests", replace(TIME, limit=thresholds.WHOLE_RUN_LIMIT)),
    Row.SMALL_FUNCTION: ("tests", replace(TIME, limit=thresholds.WHOLE_RUN_LIMIT)),
    Row.MODEL: ("benchmarks", TIME),
    Row.STARTUP: ("command", replace(BY_NAME["startup"], floor=0)),
    Row.REACHED_MEMORY: ("benchmarks", BY_NAME["peak_memory"]),
    Row.OTHER_MEMORY: ("command", replace(BY_NAME["peak_memory"], floor=0)),
    Row.COUNT: (None, declared_count("bytes")),
}
NOISY_ROWS = [row for row in Row if row is not Row.COUNT]


def recorded(row, machine):
    kind, spec = ROWS[row]
    items = NOISE[kind][machine][spec.name].values() if kind else [[(1000, 1003, None)]]
    return [[Sample(base, head, error=error) for base, head, error in pairs] for pairs in items]


def simulate(row, noise, runs, **change):
    simulation = Simulation(noise, Goal(ROWS[row][1], row), random.Random(0), **change)
    return [simulation.run() for _ in range(runs)]


def count_failures(runs, *words):
    failed = sum(any(series.decision is Decision.REGRESSED for series in run) for run in runs)
    print(f"\n{', '.join(words)}: {failed} of {len(runs)} runs fail")
    return failed


@pytest.mark.parametrize("machine", ["idle", "loaded"])
@pytest.mark.parametrize("row", Row)
def test_unchanged_code_fails_at_most_one_run_in_a_thousand(row, machine):
    runs = simulate(row, recorded(row, machine), RUNS)
    assert count_failures(runs, row.title, machine) <= RUNS / 1000


@pytest.mark.parametrize("speed", [1.5, 3])
@pytest.mark.parametrize("row", NOISY_ROWS)
def test_processes_with_two_speeds_fail_at_most_five_runs_in_a_thousand(row, speed):
    runs = simulate(row, recorded(row, "idle")[-1:], 2 * RUNS, second_speed=speed)
    assert count_failures(runs, row.title, f"two speeds {speed}x apart") <= 5 * len(runs) / 1000


@pytest.mark.parametrize("machine", ["idle", "loaded"])
@pytest.mark.parametrize("row", [row for row in Row if row is not Row.REACHED_MEMORY])
def test_what_a_pass_rules_out_seldom_passes(row, machine):
    goal = Goal(ROWS[row][1], row)
    slowdown = 0.02 if row is Row.COUNT else goal.rules_out
    runs = simulate(row, recorded(row, machine), RUNS // 20, slowdown=slowdown)
    passed = [series.has_passed for run in runs for series in run]
    print(f"\n{row.title}, {machine}, +{slowdown:.0%}: {sum(passed)} of {len(passed)} pass")
    assert sum(passed) <= goal.misses * len(passed)
