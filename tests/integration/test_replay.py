"""`pytest --benchmark-compare` in a git repository: the saved source is measured again."""

import json
import re
from xml.etree import ElementTree

import pytest

GATE = ("--benchmark-compare", "--benchmark-compare-fail=median:5%")
TESTS = """
import app
SPEED = float(os.environ.get("SPEED", 1))
def test_a(benchmark): benchmark(clock.spend, app.COST / SPEED)
def test_b(benchmark): benchmark(clock.spend, 0.02 / SPEED)
"""


@pytest.fixture
def saved(project):
    """The saved source is in no commit: one file is edited, and one untracked."""
    project.tests("")
    project.commit()
    project.tests(TESTS)
    project.write("app.py", "COST = 0.010  # a secret")
    assert project.pytest("--benchmark-autosave").returncode == 0
    return project


def edit(project, change):
    (path,) = project.saved()
    document = project.json(path)
    change(document["perfsuite"])
    path.write_text(json.dumps(document))


def test_a_slower_machine_is_no_regression_even_after_history_is_rewritten(saved):
    assert "secret" not in saved.saved()[0].read_text()
    saved.git("commit", "-qa", "--amend", "-m", "rewritten")
    saved.git("reflog", "expire", "--expire=now", "--all")
    saved.git("gc", "-q", "--prune=now")

    done = saved.pytest(*GATE, "--perf-all", SPEED="0.5")
    unreached = saved.pytest(*GATE, SPEED="0.5")

    assert (done.returncode, unreached.returncode) == (0, 0)
    assert "PASSED: 2 passed" in done.stdout
    assert "PASSED: 2 not reached" in unreached.stdout


def test_a_faster_machine_hides_no_regression(saved):
    saved.write("app.py", "COST = 0.012")

    done = saved.pytest(*GATE, "--junitxml=junit.xml", "--benchmark-autosave", SPEED="2")

    assert done.returncode == 1
    cases = ElementTree.parse(saved.root / "junit.xml").iter("testcase")
    assert [(c.get("name"), c.find("failure") is not None) for c in cases] == [
        ("test_a", True),
        ("test_b", False),
    ]
    assert saved.saved()[-1].name.startswith("rejected_")


def test_bare_compare_reports_and_a_percentage_is_the_limit(saved):
    saved.write("app.py", "COST = 0.012")

    bare = saved.pytest("--benchmark-compare", "tests/", "-k", "test_a")
    wide = saved.pytest(GATE[0], "--benchmark-compare-fail=mean:30%")

    assert (bare.returncode, wide.returncode) == (0, 0)
    assert "REGRESSED: 1 regressed in" in bare.stdout
    assert "PASSED: 2 passed" in wide.stdout


@pytest.mark.parametrize(
    ("change", "rule", "reason"),
    [
        (lambda added: added.pop("source"), "5%", "without a snapshot"),
        (lambda added: added.update(source={"commit": "1" * 40}), "5%", "not in this clone"),
        (lambda added: added["environment"]["packages"].update(numpy="1"), "5%", "numpy: 1 ->"),
        (lambda added: None, "0.001", "not a percentage"),
    ],
)
def test_without_a_replay_the_unpaired_rule_applies_and_says_why(saved, change, rule, reason):
    edit(saved, change)

    done = saved.pytest(GATE[0], f"--benchmark-compare-fail=median:{rule}", SPEED="0.5")

    assert done.returncode == 1
    assert reason in done.stdout.partition("is unpaired")[2]


def test_pedantic_and_late_benchmarks_are_reached_only_where_the_change_may_run(project):
    source = "def cost(): return {}\ndef other(): return 0.01\n"
    project.write("app.py", source.format(0.01))
    project.tests("""
        import app
        HOOKS = [app.other]
        def pedantic(benchmark, work, warm=3):
            calls = []
            target = lambda: calls.append(clock.spend(work()))
            benchmark.pedantic(target, rounds=9, warmup_rounds=warm)
            return len(calls)
        def test_does_not(benchmark): assert pedantic(benchmark, app.other) == 12
        def test_runs_it(benchmark): pedantic(benchmark, getattr(app, "tsoc"[::-1]))
        def test_cold(benchmark): pedantic(benchmark, app.other, 0)
        def test_registers(): HOOKS.append(app.cost)
        def test_only_in_order(benchmark): pedantic(benchmark, HOOKS[-1])
        def test_late(request):
            if app.cost() > 0.01: request.getfixturevalue("benchmark")(clock.spend, 0.01)
    """)
    project.commit()
    project.pytest("--benchmark-autosave")
    project.write("app.py", source.format(0.05))

    done = project.pytest(*GATE, "-v")

    assert re.findall(r"(?m)^not reached: .*::(\w+)", done.stdout) == ["test_does_not"]
    assert re.findall(r"(?m)^FAILED .*::(\w+)", done.stdout) == [
        "test_runs_it",
        "test_only_in_order",
    ]
