"""The scheduler and each benchmark's state, driven by an in-memory worker and a fake clock."""

import itertools
from dataclasses import replace

import pytest

from perfsuite import metrics
from perfsuite.judge.benchmark_state import BenchmarkState, Expectation
from perfsuite.judge.pairs import Arm, ArmResult, OutputComparison, PairResult
from perfsuite.judge.scheduler import Scheduler
from perfsuite.protocol import Call, Outcome
from perfsuite.results.gate_result import Sample
from perfsuite.settings import Settings

MEASURED = ArmResult(Outcome("measured"))
FAILED = ArmResult(Outcome("failed", "no luck"))
TIME_ONLY = Settings(limits=dict.fromkeys(metrics.BY_NAME))


def timed(request, ratio, *, base=MEASURED, head=MEASURED, shared=False, error=0.01):
    sample = Sample(1, ratio, request.fresh, error=error, generation=request.generation)
    output = None if request.output_tolerance is None else OutputComparison()
    return PairResult(base, head, sample if request.timing else None, output, shared, seconds=1)


class Worker:
    """Each benchmark is a ratio, or a function from a request to its result. A pair takes 1 s."""

    start_cost = 5

    def __init__(self, benchmarks, *, budget=1e9, settings=TIME_ONLY, **state):
        self.benchmarks, self.now, self.requests, self.forecasts = benchmarks, 0, [], []
        self.states = {
            name: BenchmarkState(Arm("base", name), Arm("head", name), settings, **state)
            for name in benchmarks
        }
        states = list(self.states.values())
        Scheduler(
            self, states, time_left=lambda: budget - self.now, show=self.forecasts.append
        ).run()

    def measure(self, requests):
        for request in requests:
            self.now += 1
            self.requests.append(request)
            answer = self.benchmarks[request.head.test]
            yield request, answer(request) if callable(answer) else timed(request, answer)

    def verdict(self, name="a", metric="time"):
        return self.states[name].metrics.report()[metric].verdict

    def generations(self, name="a"):
        return [request.generation for request in self.requests if request.head.test == name]


def test_every_benchmark_gets_a_pair_before_any_gets_a_second():
    worker = Worker(dict.fromkeys("abcd", 1.0), budget=6)

    assert "".join(request.head.test for request in worker.requests) == "abcdab"
    assert [worker.verdict(name) for name in "ac"] == ["passed", "inconclusive"]


def test_500_benchmarks_take_no_more_pairs_each_than_50():
    few, many = (Worker({str(n): 1.0 for n in range(count)}) for count in (50, 500))

    assert len(many.requests) == 10 * len(few.requests) == 1000


@pytest.mark.parametrize(
    ("ratio", "verdict", "generations"),
    [
        (1.0, "passed", [0, 0]),
        (0.5, "improved", [0, 0]),
        (0.9, "improved", [0, 0, 0]),
        (3.0, "regressed", [0, 0, 1, 1, 2]),
        (1.25, "regressed", [0, 0, 1, 1, 2, 2, 3, 3]),
        (1.1, "regressed", [0, 0, 0, 1, 1, 2, 2, 3, 3, 3, 3]),
    ],
)
def test_the_pairs_and_interpreters_that_each_verdict_costs(ratio, verdict, generations):
    worker = Worker({"a": ratio})

    assert (worker.verdict(), worker.generations()) == (verdict, generations)


@pytest.mark.parametrize("biased", [{0}, {0, 1}])
def test_a_bias_that_one_generations_forks_share_convicts_nobody(biased):
    worker = Worker({"a": lambda request: timed(request, 3 if request.generation in biased else 1)})

    assert worker.verdict() != "regressed"


@pytest.mark.parametrize(
    ("error", "longest"), [(0.3, 4), (0.01, 0.5)], ids=["batches", "processes"]
)
def test_pairs_grow_only_where_the_noise_is_between_their_batches(error, longest):
    ratios = itertools.cycle([0.8, 1.3])

    worker = Worker({"a": lambda request: timed(request, next(ratios), error=error)}, budget=20)

    assert max(request.timing.seconds for request in worker.requests) == longest


@pytest.mark.parametrize(("error", "generation"), [(0.01, 1), (0.1, 0)])
def test_three_pairs_that_agree_by_luck_are_no_suspect(error, generation):
    worker = Worker({"a": lambda request: timed(request, 1.08, error=error)})

    assert (worker.generations()[3], worker.verdict()) == (generation, "regressed")


def test_a_gain_that_turns_into_a_slowdown_is_not_passed():
    ratios = iter([0.9, 0.9, *[2.0] * 50])

    assert Worker({"a": lambda request: timed(request, next(ratios))}).verdict() == "regressed"


def test_the_forecast_moves_with_every_pair_and_ends_at_the_truth():
    forecasts = Worker(dict.fromkeys("abcd", 1.0)).forecasts

    assert sorted({one.pairs_done for one in forecasts}) == list(range(9))
    assert 7 <= forecasts[1].seconds <= 14
    assert (forecasts[-1].pairs_expected, forecasts[-1].seconds) == (8, 0)


@pytest.mark.parametrize(
    ("works", "conditions"),
    [
        (lambda c: c.exclusive, (True, False)),
        (lambda c: c.after_all, (False, True)),
        (lambda c: c.exclusive and c.after_all, (True, True)),
    ],
)
def test_a_pair_that_fails_is_tried_alone_and_after_the_earlier_tests(works, conditions):
    def answer(request):
        return timed(request, 2, base=MEASURED if works(request.conditions) else FAILED)

    worker = Worker({"a": answer}, expected=Expectation(has_earlier_tests=True))

    used = worker.states["a"].conditions
    assert (worker.verdict(), (used.exclusive, used.after_all)) == ("regressed", conditions)


def test_a_pair_that_fails_in_every_way_is_given_up():
    worker = Worker({"a": lambda request: timed(request, 1, head=FAILED)})

    assert (worker.states["a"].comparable, len(worker.requests)) == (False, 2)


@pytest.mark.parametrize("expected", [{"warm": 9.0}, {"plain": (9.0, 9.5)}])
def test_a_benchmark_that_is_slow_only_after_earlier_tests_is_measured_after_them(expected):
    def answer(request):
        ratio = 9 if request.conditions.after_all else 1
        return timed(request, ratio, head=replace(MEASURED, call=Call(warm=ratio), fastest=ratio))

    worker = Worker({"a": answer}, expected=Expectation(has_earlier_tests=True, **expected))

    assert worker.verdict() == "regressed"


@pytest.mark.parametrize("awaited", [False, True])
def test_only_a_wait_that_the_gate_adds_may_make_it_slower_than_pytest(awaited):
    head = replace(MEASURED, call=Call(awaited=awaited), fastest=9)
    worker = Worker({"a": lambda r: timed(r, 1, head=head)}, expected=Expectation(plain=(1, 1)))

    assert worker.states["a"].contradicts_plain is not awaited


def test_a_slowdown_that_shared_imports_hide_is_confirmed_without_them():
    def answer(request):
        shared = request.fresh and request.conditions.shared_imports
        return timed(request, 1 if shared else 2, shared=shared)

    assert Worker({"a": answer}).verdict() == "regressed"


def faulting(request, on_head):
    """Page faults that double the time, unless the allocator is held steady."""
    if request.conditions.steady_allocator or not on_head:
        return timed(request, 1)
    return timed(request, 2, head=replace(MEASURED, page_faults=1e5))


def test_page_faults_that_follow_the_side_are_measured_and_those_of_chance_are_not():
    luck = iter([True, False, *[True] * 50])
    worker = Worker({"a": lambda r: faulting(r, True), "b": lambda r: faulting(r, next(luck))})

    assert (worker.verdict("a"), worker.verdict("b")) == ("regressed", "passed")
    assert not worker.states["a"].conditions.steady_allocator


def probed(base, head):
    def answer(request):
        values = (base, head(request) if callable(head) else head)
        arms = [replace(MEASURED, readings=one if request.probes else None) for one in values]
        return timed(request, 1, base=arms[0], head=arms[1])

    return Worker({"a": answer}, settings=Settings())


@pytest.mark.parametrize(
    ("metric", "base", "head", "verdict"),
    [
        ("peak_memory", 0, 9e6, "passed"),
        ("peak_memory", 1e9, 1.05e9, "passed"),
        ("peak_memory", 0, 12e6, "regressed"),
        ("traces", 0, 1, "regressed"),
        ("traces", 1, 0, "improved"),
        ("traces", 0, "it cannot be counted", "skipped"),
        ("leak.files", 0, 1, "regressed"),
    ],
)
def test_probed_metrics_must_pass_both_their_limit_and_their_floor(metric, base, head, verdict):
    worker = probed({metric: base}, {metric: head})

    assert worker.verdict(metric=metric.partition(".")[0]) == verdict


def test_growth_that_levels_off_in_a_long_run_is_no_leak():
    worker = probed({"leak": 0}, lambda request: {"leak": 0 if request.soak else 1e5})

    assert worker.verdict(metric="leak") == "passed"


def test_two_tests_on_one_side_can_be_paired():
    state = BenchmarkState(Arm("head", "plain"), Arm("head", "a"), TIME_ONLY)

    Scheduler(Worker({"a": 0.5}), [state]).run()

    assert state.metrics.report()["time"].ratio == pytest.approx(0.5)
