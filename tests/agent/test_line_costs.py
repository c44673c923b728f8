"""Time, memory and waste by line, from samples that the tests hand in."""

import sys
import traceback
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from perfsuite.agent.observations import Fact
from perfsuite.agent.observer.line_costs import LineCosts
from perfsuite.agent.observer.waste import Waste

MB = 1e6


def sampled(samples):
    """Each sample has a line, the resident megabytes, and perhaps the model's calls so far."""
    costs, peak = LineCosts(0.0, 0.0), 0.0
    for line, resident, *steps in samples:
        peak = max(peak, resident * MB)
        costs.note(("a.py", line), 0.01, resident * MB, peak, sum(steps))
    return costs


def held(lines):
    return {cost.line: round(cost.bytes / MB) for cost in lines if cost.bytes}


def test_the_peak_is_divided_among_the_lines_that_still_hold_it():
    costs = sampled([(1, 100), (2, 400), (3, 450), (4, 150), (5, 800), (6, 10)])

    assert (costs.peak, held(costs.lines())) == (800 * MB, {1: 100, 3: 50, 5: 650})


def test_a_lines_temporary_copy_is_not_taken_for_the_array_that_it_copied():
    costs = sampled([(1, 600), (2, 1200), (2, 1800), (3, 1200), (3, 2000)])

    assert held(costs.lines()) == {1: 600, 2: 600, 3: 800}


def test_an_array_that_a_larger_one_replaces_is_freed():
    assert held(sampled([(1, 100), (2, 500), (2, 400), (3, 900)]).lines()) == {2: 400, 3: 500}


def test_a_peak_between_two_samples_goes_to_the_running_line():
    costs = sampled([(1, 100)])
    costs.note(("a.py", 2), 0.01, 100 * MB, 900 * MB, 0)

    assert held(costs.lines()) == {1: 100, 2: 800}


def test_a_buffer_counts_for_its_own_line_and_for_no_more_than_was_seen():
    buffer = Fact("shuffle_buffer", "", "a.py", 3, 1, 0.0, bytes=1e12, read_at=("a.py", 9))

    assert held(sampled([(1, 100), (9, 700)]).lines([buffer])) == {1: 100, 3: 600}


@pytest.mark.parametrize(
    ("resident", "grows"),
    [(lambda n: 5 * n, True), (lambda n: 50 * min(n, 10), False), (lambda n: 300 * (n % 2), False)],
    ids=["steadily", "at first", "up and down"],
)
def test_memory_that_grows_with_every_step(resident, grows):
    costs = sampled((7, resident(step), step) for step in range(1, 100))

    assert [(fact.line, fact.detail) for fact in costs.growth([])] == [(7, "5 MB")] * grows


@pytest.fixture
def waste(context):
    """`waste.spend` takes one sample of the caller's stack. It stands for a library's work."""
    watcher, library = Waste(context.frames), ModuleType("library")
    library.facts = watcher.facts
    library.spend = lambda seconds: watcher.note(
        [frame for frame, _ in traceback.walk_stack(sys._getframe(1))], seconds, "python"
    )
    return library


def found(waste):
    return [(fact.kind, fact.subject.rpartition(".")[2]) for fact in waste.facts()]


@pytest.mark.parametrize(("paths", "is_waste"), [("aaaaaaaa", True), ("abcdefgh", False)])
def test_a_costly_call_with_the_same_arguments(waste, paths, is_waste):
    def load(path):
        waste.spend(0.1)

    for path in paths:
        load(path)

    assert found(waste) == [("repeated_call", "load")] * is_waste


SOURCE = np.random.default_rng(0)


def noise(size):
    return np.random.default_rng().normal(size=size)


@pytest.mark.parametrize(
    "make",
    [
        lambda size: np.random.default_rng().random(size),
        lambda size: [np.random.default_rng().random() for _ in range(size)],
        lambda size: noise(size),
        lambda size: SOURCE.normal(size=size),
    ],
    ids=["itself", "in a comprehension", "in a helper", "from an object"],
)
def test_a_call_that_gives_something_new_each_time_is_no_waste(waste, make, monkeypatch):
    monkeypatch.setitem(globals(), "made", make)

    def load(size):
        waste.spend(0.1)
        return made(size)  # noqa: F821

    for _ in range(8):
        load(3)

    assert found(waste) == []


@pytest.mark.parametrize("grows", [True, False])
def test_a_line_whose_cost_follows_the_size_of_a_value(waste, grows):
    def gather(images):
        for _ in range(100):
            images = np.append(images, waste.spend(0.01 * (len(images) if grows else 1)) or 0)

    gather(np.zeros(1))

    assert found(waste) == [("growing_cost", "images")] * grows


@pytest.mark.parametrize("grows", [True, False])
def test_a_call_that_takes_longer_each_time_unless_it_is_given_more_to_do(waste, grows):
    graph = SimpleNamespace(nodes=0)

    def handle(number):
        graph.nodes += 1
        waste.spend(0.02 * graph.nodes)

    def sweep(size):
        waste.spend(0.02 * size)

    def simulate(size):
        waste.spend(2e-5 * size + SOURCE.random() / 1e3)

    for number in range(1, 30):
        (handle if grows else sweep)(number)
        simulate(1000 * number)

    assert found(waste) == [("growing_cost", "handle")] * grows


def test_a_machine_that_becomes_busy_is_no_growing_cost(waste):
    def handle(seconds=iter([0.07] * 29 + [0.11] * 3 + [0.15] * 28)):  # noqa: B008
        waste.spend(next(seconds))

    for _ in range(60):
        handle()

    assert found(waste) == []


def test_a_librarys_function_is_named_and_not_its_decorator(waste):
    library = {"spend": waste.spend, "calls": []}
    source = """
def decorate(function):
    def wrapper(*args, **kwargs): return function(*args, **kwargs)
    return wrapper
@decorate
def infer(batch): calls.append(batch), spend(0.02 * len(calls))
"""
    exec(compile(source, "library.py", "exec"), library)

    for _ in range(30):
        library["infer"](object())

    assert found(waste) == [("growing_cost", "infer")]
