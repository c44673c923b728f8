"""What the loop and the rule decide, against a fake experiment."""

import itertools
import math
import random
from dataclasses import dataclass, field, replace

import pytest

from perfsuite.agent.protocol import LEAK_FLOOR, Done, Outcome, Probe
from perfsuite.common import thresholds
from perfsuite.common.metrics import BY_NAME, declared_count
from perfsuite.common.settings import Settings
from perfsuite.gate.experiments.benchmarks.benchmark import BenchmarkItem
from perfsuite.gate.experiments.benchmarks.output_files import OutputFiles
from perfsuite.gate.experiments.benchmarks.pair import Half
from perfsuite.gate.experiments.commands import readings
from perfsuite.gate.judge import verdicts
from perfsuite.gate.judge.goals import Goal, Row
from perfsuite.gate.judge.item import MEASURED, Item, Reading
from perfsuite.gate.judge.run_times import OWN_IMPORTS
from perfsuite.gate.loop import Loop
from perfsuite.gate.results.gate_result import Sample
from perfsuite.gate.sides.selection import SelectedTest

TIME = BY_NAME["time"]
REACHED, OTHER = Goal(TIME, Row.REACHED_BENCHMARK), Goal(TIME, Row.OTHER_BENCHMARK)


@dataclass
class Fake:
    """`read` is given an item, and whether its pair is in order. Each pair takes a second."""

    read: object
    items: list
    log: list = field(default_factory=list)

    def discover(self):
        for item in self.items:
            item.record(self._reading(item, in_order=True))
        return self.items

    def _reading(self, item, *, in_order):
        self.log.append((item.id, in_order))
        found = self.read(item, in_order)
        if isinstance(found, int | float):
            found = {"time": Sample(0.01, 0.01 * found, error=0.01)}
        found = Reading(found) if isinstance(found, dict) else found
        return replace(found, in_order=in_order, apart=item.runs_apart)

    def observe(self, items):
        return ((item, self._reading(item, in_order=item.needs_order)) for item in items)

    def profile(self, items):
        return iter(())


def run(read, *goals, count=1, budget=math.inf):
    fake = Fake(read, [Item(str(number), goals or [REACHED]) for number in range(count)])
    Loop(fake, time_left=lambda: budget - len(fake.log)).run()
    return fake


def time_of(read, goal=REACHED, **options):
    return run(read, goal, **options).items[0].report()[goal.spec.family]


def exit_code(metric):
    return verdicts.judge("a", *MEASURED, {"time": metric}).exit_code


@pytest.mark.parametrize(
    ("ratio", "verdict", "most_pairs"),
    [
        (1, "passed", 2),
        (1.02, "passed", 3),
        (0.5, "improved", 4),
        (0.7, "improved", 4),
        (0.1, "improved", 5),
        (1.1, "regressed", 5),
        (1.5, "regressed", 6),
        (3, "regressed", 7),
        (100, "regressed", 2),
    ],
)
def test_what_each_verdict_costs(ratio, verdict, most_pairs):
    time = time_of(lambda item, in_order: ratio)
    assert (time.verdict, time.ratio) == (verdict, pytest.approx(ratio))
    assert 2 <= len(time.samples) <= most_pairs


@pytest.mark.parametrize("row", [row for row in Row if row is not Row.COUNT])
def test_the_interval_that_is_shown_is_the_one_that_decided(row):
    rng, goal, seen = random.Random(0), Goal(replace(TIME, limit=0.1), row), set()
    for _ in range(40):
        truth, budget = rng.uniform(0.8, 1.6), rng.randrange(2, 9)
        time = time_of(lambda *_, t=truth: t * rng.lognormvariate(0, 0.05), goal, budget=budget)
        is_slower, is_bounded = time.low > 1 and time.ratio > 1.1, time.high < 1 + goal.rules_out
        assert (time.verdict == "regressed") == is_slower
        assert is_bounded or time.verdict not in ("passed", "improved")
        seen.add(time.verdict)
    assert seen >= {"passed", "regressed", "inconclusive"}


def test_every_item_gets_a_pair_before_any_gets_another_and_their_number_costs_none():
    assert [name for name, _ in run(lambda *_: 1, count=300).log] == [*map(str, range(300))] * 2


@pytest.mark.parametrize(
    ("goal", "pairs", "ruled_out"),
    [
        (OTHER, 1, 0.25),
        (REACHED, 2, 0.1),
        (replace(REACHED, affordable=5), 5, 0.1),
        (Goal(replace(TIME, limit=0.25), Row.TESTS), 2, 0.5),
        (Goal(TIME, Row.SLOW_COMMAND), 2, 0.25),
    ],
)
def test_a_pass_takes_its_rows_interpreters_and_says_what_it_rules_out(goal, pairs, ruled_out):
    time = time_of(lambda *_: 1, goal)
    assert (time.verdict, len(time.samples), time.ruled_out) == ("passed", pairs, ruled_out)


def test_one_odd_pair_fails_nothing_and_asks_for_more():
    for odd in (1.4, 3, 100):
        time = time_of(lambda item, in_order, odd=odd: odd if item.pairs == 1 else 1)
        assert (time.verdict, 3 < len(time.samples) < 15) == ("passed", True)


def test_a_slowdown_in_half_of_heads_interpreters_is_found():
    rng, goal = random.Random(0), replace(REACHED, affordable=5)
    found = [time_of(lambda *_: rng.choice((1, 3)), goal).verdict for _ in range(20)]
    assert found.count("regressed") >= 17


@pytest.mark.parametrize("goal", [REACHED, OTHER])
@pytest.mark.parametrize("ratio", [1.3, 1.5, 3])
def test_a_slowdown_that_shows_only_in_order_is_confirmed_in_order(goal, ratio):
    fake = run(lambda item, in_order: ratio if in_order else 1, goal)
    time = fake.items[0].report()["time"]
    assert (time.verdict, time.ratio) == ("regressed", pytest.approx(ratio))
    assert [in_order for _, in_order in fake.log].count(False) == 1


def test_a_slowdown_that_shows_alone_too_is_confirmed_alone():
    assert [in_order for _, in_order in run(lambda *_: 2).log].count(True) == 1


@pytest.mark.parametrize(("first", "in_order"), [(1.12, 1), (1.3, 2), (2, 3)])
def test_a_first_pair_that_was_only_noise_is_cleared_in_order(first, in_order):
    fake = run(lambda item, _: 1 if item.pairs else first, OTHER)
    assert fake.items[0].report()["time"].verdict == "passed"
    assert [is_in_order for _, is_in_order in fake.log].count(True) == in_order


def test_a_rough_first_pair_cannot_keep_the_promise_by_itself():
    def read(item, in_order):
        return {"time": Sample(1, 1.1, error=0.3)} if not item.pairs else 1

    assert [in_order for _, in_order in run(read, OTHER).log].count(True) == 2


def test_a_call_that_does_other_work_alone_is_judged_in_order():
    def read(item, in_order):
        return {"time": Sample(1, 1, error=0) if in_order else Sample(10, 20, error=0)}

    assert time_of(read).verdict == "passed"


@pytest.mark.parametrize(
    ("works", "verdict"),
    [
        (lambda item, in_order: in_order, "passed"),
        (lambda item, in_order: item.runs_apart, "passed"),
        (lambda item, in_order: False, None),
    ],
    ids=["in_order", "apart", "never"],
)
def test_a_pair_that_fails_is_tried_in_order_and_then_apart(works, verdict):
    failed = Reading(ends=(Outcome("measured"), Outcome("failed", "no")))
    fake = run(lambda item, in_order: 1 if not item.pairs or works(item, in_order) else failed)
    (item,) = fake.items
    assert (None if item.ends else item.report()["time"].verdict) == verdict


@pytest.mark.parametrize(
    ("name", "row", "base", "head", "verdict"),
    [
        ("peak_memory", Row.REACHED_MEMORY, 1e6, 5e6, "passed"),
        ("peak_memory", Row.REACHED_MEMORY, 1e9, 1.03e9, "passed"),
        ("peak_memory", Row.REACHED_MEMORY, 0, 30e6, "regressed"),
        ("peak_memory", Row.OTHER_MEMORY, 1e9, 1.5e9, "regressed"),
        ("startup", Row.STARTUP, 0.1, 0.3, "passed"),
        ("startup", Row.STARTUP, 4, 6.5, "regressed"),
        ("traces", Row.COUNT, 0, 0.1, "passed"),
        ("traces", Row.COUNT, 0, 1, "regressed"),
        ("bytes", Row.COUNT, 1000, 1008, "passed"),
        ("bytes", Row.COUNT, 1000, 1012, "regressed"),
    ],
)
def test_a_metric_must_pass_both_its_limit_and_its_floor(name, row, base, head, verdict):
    goal = Goal(BY_NAME.get(name) or declared_count(name), row)
    found = time_of(lambda *_: {name: Sample(base, head)}, goal)
    assert (found.verdict, found.base, found.head) == (verdict, base, pytest.approx(head))


@pytest.mark.parametrize(("in_a_long_run", "verdict"), [(0, "passed"), (1e6, "regressed")])
def test_growth_is_a_leak_only_if_it_goes_on_in_a_long_run(in_a_long_run, verdict):
    def read(item, in_order):
        is_long = item.pairs == 4
        return {"leak": Sample(0, in_a_long_run if is_long else 1e6, long=is_long)}

    assert time_of(read, Goal(BY_NAME["leak"], Row.REACHED_MEMORY)).verdict == verdict


def test_growth_that_levels_off_gets_long_runs_until_it_is_decided():
    item = BenchmarkItem(SelectedTest("test", Settings()), OutputFiles())
    item.set_reach(is_reached=False)
    item.series, item.output = {name: item.series[name] for name in ("time", "leak")}, None
    long_runs = iter([Sample(20e3, 5e3, long=True), *[Sample(6e3, 6e3, long=True)] * 3])

    def read(item, in_order):
        is_long = item.probe(in_order=in_order, soak=40).soak > 0
        leak = next(long_runs) if is_long else Sample(10e3, 19e3)
        return {"time": Sample(1, 1, error=0), "leak": leak}

    Loop(Fake(read, [item])).run()

    assert (item.report()["leak"].verdict, item.pairs < 6) == ("passed", True)


def test_a_coarse_reading_does_not_raise_the_floor_over_a_leak_that_was_seen():
    item = BenchmarkItem(SelectedTest("test", Settings()), OutputFiles())
    item.set_reach(is_reached=True)
    probe = Probe(("leaks",), 5e3, 1e6, soak=0)

    for floor in (35, 35, 4000, 4000, 4000):
        readings = ({"leak": leak, LEAK_FLOOR: floor} for leak in (0, 1000))
        halves = [Half(Done(Outcome("measured")), readings=one) for one in readings]
        item.record(item.reading(halves, probe, in_order=False, apart=False))

    assert item.report()["leak"].suspect


@pytest.mark.parametrize(("later", "memory"), [(400, "skipped"), (1, "passed")])
def test_a_huge_slowdown_is_not_probed_unless_it_goes_away(later, memory):
    def read(item, in_order):
        probed = {"peak_memory": Sample(1, 1)} if len(item.open_series) == 2 and item.pairs else {}
        return {"time": Sample(0.01, 0.01 * (later if item.pairs else 400), error=0), **probed}

    fake = run(read, REACHED, Goal(BY_NAME["peak_memory"], Row.OTHER_MEMORY))
    assert fake.items[0].report()["peak_memory"].verdict == memory


def test_when_time_is_short_a_suspect_goes_before_noisy_items():
    noise = itertools.cycle((0.9, 1.0, 1.04))

    def read(item, in_order):
        return 2 if item.id == "9" else {"time": Sample(1, next(noise), error=0.2)}

    assert run(read, count=10, budget=30).items[9].report()["time"].verdict == "regressed"


@pytest.mark.parametrize(("ratio", "pairs", "code"), [(1, 1, 2), (1.4, 2, 2), (1.045, 2, 0)])
def test_what_the_budget_leaves_undecided_is_green_only_if_it_is_small(ratio, pairs, code):
    time = time_of(lambda *_: ratio, budget=pairs)
    assert (time.verdict, exit_code(time)) == ("inconclusive", code)


def test_startup_says_when_it_means_only_the_projects_own_imports():
    item = Item("command", readings.goals(Settings()))
    for _ in range(9):
        item.record(Reading({"startup": Sample(6.0, 6.3), OWN_IMPORTS: Sample(0.1, 0.4)}))

    startup = item.report()["startup"]

    assert (startup.verdict, startup.base) == ("regressed", 0.1)
    assert "only the top levels of the project's own modules" in startup.reason


@pytest.mark.parametrize("may_be_accepted", [False, True])
def test_others_need_less_evidence_only_once_the_run_has_surely_failed(may_be_accepted):
    items = [Item(name, [REACHED]) for name in ("huge", "small")]
    fake = Fake(lambda item, in_order: 100 if item.id == "huge" else 1.1, items)

    Loop(fake, may_be_accepted=may_be_accepted).run()

    chance = items[1].series["time"].false_alarms
    assert (chance <= thresholds.FALSE_ALARMS) == may_be_accepted


def test_a_gain_just_short_of_the_limit_is_not_measured_for_ever():
    goal = Goal(replace(TIME, limit=0.25), Row.TESTS)
    assert len(run(lambda *_: 0.82, goal).log) <= thresholds.MOST_INTERPRETERS


def test_one_functions_gain_is_not_reported_where_the_sum_has_none():
    goals = [Goal(replace(TIME, name=name), Row.TESTS) for name in ("time", "time.a.py:f")]
    samples = {"time": Sample(1, 1), "time.a.py:f": Sample(1, 0.5)}

    assert run(lambda *_: samples, *goals).items[0].report()["time"].verdict == "passed"
