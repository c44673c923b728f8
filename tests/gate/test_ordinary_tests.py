"""A project without benchmarks, judged by its ordinary tests. Every planted effect is large."""

import pytest

APP = """
import time


def resize(count=1):
    {resize}


def load():
    time.sleep(0.05)
    return resize()


def unused():
    return {unused}
"""
TESTS = """
import app

def test_resize():
    app.resize()

def test_load():
    app.load()
"""
QUICK, SLOW = "time.sleep(0.02 * count)", "time.sleep(0.1 * count)"


def write(project, resize=QUICK, unused=1, more=""):
    project.write("app.py", APP.format(resize=resize, unused=unused) + more)


@pytest.fixture
def tested(project):
    write(project)
    project.write("conftest.py", "")
    project.write("tests/test_app.py", TESTS)
    project.commit()
    return project


def gate(project, *args):
    return project.gate(*args, reach=True)


def test_a_slower_function_fails_with_its_tests_and_a_command_that_repeats_it(tested):
    write(tested, SLOW, unused=2)

    done = gate(tested)

    found = done["changed functions"]
    assert (done.code, found["verdict"], found["kind"]) == (1, "regressed", "tests")
    assert (found["causes"][0]["name"], found["path"], found["line"]) == (
        "app.py:resize",
        "app.py",
        5,
    )
    assert {cause["name"] for cause in found["causes"][1:]} == {
        "tests/test_app.py::test_resize",
        "tests/test_app.py::test_load",
    }
    assert "speed is unknown: app.py:unused." in done.text
    assert tested.perfsuite(*found["rerun"].split()[1:]).returncode == 1


def test_added_and_edited_tests_and_a_split_are_no_slowdown(tested):
    write(tested, "return _wait(count)", more=f"def _wait(count):\n    {QUICK}\n")
    added = "def test_many():\n    app.resize(10)\ndef test_new():\n    app._wait(10)\n"
    tested.write("tests/test_app.py", TESTS.replace("resize()\n", "resize(5)\n") + added)

    done = gate(tested)

    assert (done.code, done["changed functions"]["verdict"]) == (0, "passed")
    assert done["changed functions"]["extra_info"] == {"tests": 3}


SHAPES = """
import time

class Shape:
    def draw(self):
        time.sleep(0.02)

class Circle(Shape):
    {}

def paint():
    Circle().draw()

def rows():
    {}

def count():
    return len(list(rows()))
"""


@pytest.mark.parametrize(("seconds", "verdict"), [(0.02, "passed"), (0.2, "regressed")])
def test_a_new_method_and_a_generator_are_compared_at_their_callers(tested, seconds, verdict):
    tested.write("shapes.py", SHAPES.format("pass", "time.sleep(0.02); yield 1"))
    tested.write(
        "tests/test_app.py", "import shapes\ndef test_it(): shapes.paint(), shapes.count()"
    )
    tested.commit()
    method = f"def draw(self): time.sleep({seconds})"
    tested.write("shapes.py", SHAPES.format(method, "time.sleep(0.02); return [1]"))

    found = gate(tested)["changed functions"]

    assert found["verdict"] == verdict
    assert found["metrics"]["time"]["base"] > 0.03
    if verdict == "regressed":
        assert found["causes"][0]["name"] == "shapes.py:Circle.draw"
        assert "shapes.py:paint" in [cause["name"] for cause in found["causes"]]


def test_a_lazy_import_and_a_collection_of_garbage_are_not_the_functions_time(tested):
    tested.write("heavy.py", "import time; time.sleep(0.3)\nkept = [[] for _ in range(10**6)]")
    tested.write("pyproject.toml", "[tool.perfsuite]\nlimits = { tests = 'off' }")
    write(tested, more="import gc, heavy")
    tested.commit()
    write(tested, f"import heavy; gc.collect(); {QUICK}", more="import gc")

    assert gate(tested)["changed functions"]["verdict"] == "passed"


def test_a_changed_constant_counts_for_the_functions_that_name_it(tested):
    write(tested, "time.sleep(DELAY)", more="DELAY = 0.02")
    tested.commit()
    write(tested, "time.sleep(DELAY)", more="DELAY = 0.1")

    line, function, *_ = gate(tested)["changed functions"]["causes"]

    assert (line["detail"], function["name"]) == (
        "`DELAY = 0.02` -> `DELAY = 0.1`",
        "app.py:resize",
    )


def test_a_changed_constant_counts_in_the_files_that_import_it(tested):
    write(tested, "time.sleep(PAUSE)", more="from config import PAUSE")
    tested.write("config.py", "PAUSE = 0.02")
    tested.commit()
    tested.write("config.py", "PAUSE = 0.1")

    causes = gate(tested)["changed functions"]["causes"]

    assert [cause["name"] for cause in causes[:2]] == ["config.py:1", "app.py:resize"]


@pytest.mark.parametrize(("body", "verdict"), [(QUICK, "passed"), (SLOW, "regressed")])
def test_a_function_that_the_tests_call_by_a_new_name_is_compared(tested, body, verdict):
    source = "from app import resize\n\ndef test_resize():\n    resize()"
    tested.write("tests/test_app.py", source)
    tested.commit()
    tested.write("app.py", APP.format(resize=body, unused=1).replace("resize(", "scale("))
    tested.write("tests/test_app.py", source.replace("resize", "scale"))

    assert gate(tested)["changed functions"]["verdict"] == verdict


def test_one_slower_test_fails_where_the_sum_hides_it(tested):
    tested.write("tests/test_app.py", TESTS + "def test_many():\n    app.resize(50)\n")
    tested.commit()
    write(tested, "time.sleep(0.02 * count + 0.1 * (count == 1))")

    done = gate(tested)

    assert (done.code, done["test_resize"]["kind"]) == (1, "test")
    assert done["test_resize"]["causes"][0]["name"] == "app.py:resize"


def test_untested_changes_are_named_and_broken_tests_fail(tested):
    write(tested, unused=2)
    untested = gate(tested)
    write(tested, "raise ValueError('no size')")
    tested.write("tests/test_new.py", "def test_new(): assert 0")
    broken = gate(tested)

    assert (untested.code, untested.verdicts) == (0, {"all tests": "passed"})
    assert (
        "speed is unknown: app.py:unused" in untested.text,
        "changed function that" in untested.text,
    ) == (True, False)
    assert (broken.code, broken.verdicts) == (1, dict.fromkeys(["resize", "load", "new"], "broken"))


def test_base_lends_its_tests_where_it_cannot_import_heads(tested):
    write(tested, SLOW, more="added = 1")
    tested.write("tests/test_app.py", "from app import added" + TESTS)

    assert gate(tested)["changed functions"]["verdict"] == "regressed"


def test_a_test_that_base_fails_in_every_version_gives_the_error(tested):
    write(tested, "raise ValueError('no size')")
    tested.commit()
    write(tested)
    tested.write("tests/test_app.py", TESTS + "\nSIZE = 1\n")

    done = gate(tested)

    assert (done.code, "on base: ValueError: no size" in done.text) == (2, True)


def test_tests_are_judged_beside_benchmarks_only_on_request(tested):
    tested.costs(same=0.01)
    tested.commit()
    write(tested, SLOW)

    assert gate(tested).verdicts == {"same": "passed"}
    assert gate(tested, "--tests")["changed functions"]["verdict"] == "regressed"


def test_a_benchmark_that_the_source_does_not_show_is_still_measured(tested):
    hidden = "exec('def test_hidden(bench' + 'mark): benchmark(app.resize)')"
    tested.write("tests/test_app.py", "import app\n" + hidden)
    tested.commit()
    write(tested, SLOW)

    assert gate(tested).verdicts == {"hidden": "regressed"}


def test_a_project_without_tests_is_told_what_to_do(project):
    project.commit()

    done = gate(project)

    assert (done.code, "--command 'python script.py'" in done.text) == (2, True)


def test_a_test_that_only_takes_more_fresh_memory_still_fails(tested):
    write(tested, QUICK + "; b'x' * (count << 29)")

    assert gate(tested)["tests/test_app.py::test_resize"]["verdict"] == "regressed"


@pytest.mark.parametrize(("path", "code"), [("tests/test_empty.py", 0), ("tests/test_typo.py", 2)])
def test_a_named_file_may_be_empty_but_not_missing(tested, path, code):
    tested.write("tests/test_empty.py", "")

    assert gate(tested, "--", "tests/test_app.py", path).code == code
