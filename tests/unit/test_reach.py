"""Which edits reach which tests, given what each test ran."""

from pathlib import Path

import pytest

from perfsuite.gate.reach import change
from perfsuite.gate.reach.tracking import Tracker
from perfsuite.protocol import Trace

LIBRARY = """\
import os
SIZE = 1
def used(n=1):
    'What it does.'
    return n
def other(): return 2
class Model:
    rate = 1
    def call(self): return 3
"""


@pytest.fixture
def tracker(tmp_path):
    def make(before, after):
        """Each side is its files by name. All of head's modules are imported."""
        trees = tmp_path / "base", tmp_path / "head"
        for tree, files in zip(trees, (before, after), strict=True):
            for name, text in files.items():
                (tree / name).parent.mkdir(parents=True, exist_ok=True)
                (tree / name).write_bytes(text.encode())
        changed = sorted(name for name in before | after if before.get(name) != after.get(name))
        modules = [name for name in after if name.endswith(".py")]
        tracker = Tracker(change.between(*trees, changed, modules, tmp_path.relative_to(tmp_path)))
        tracker.add_imports(Trace(), modules)
        return tracker

    return make


def line_of(text, name):
    return "lib.py", next(n for n, line in enumerate(text.splitlines(), 1) if f"def {name}" in line)


def reasons(tracker, after, **trace):
    ran = Trace([line_of(after, "used")], **trace)
    return tracker({"lib.py": LIBRARY}, {"lib.py": after}).add_test("a", ran).reasons


@pytest.mark.parametrize(
    "after",
    [
        "# 주석\n\n\n" + LIBRARY.replace("return n", "return (n)  # why"),
        "\ufeff" + LIBRARY.replace("\n", "\r\n"),
        LIBRARY.replace("What it does.", "Reworded."),
        LIBRARY.replace("def other(): return 2\n", "") + "def other(): return 2\n",
        LIBRARY.replace("SIZE = 1\n", "") + "SIZE = 1\n",
        LIBRARY.replace("return 2", "return 5"),
        LIBRARY.replace("return 3", "return 5"),
        "import time\n" + LIBRARY.replace("return 2", "time.sleep(DELAY)") + "DELAY = 1\n",
        LIBRARY + "def added(): pass\n",
    ],
    ids=[
        *("comment", "saved_on_windows", "docstring", "moved_function", "moved_constant"),
        *("other_function", "other_method", "new_names", "new_function"),
    ],
)
def test_edits_that_do_not_reach(tracker, after):
    assert reasons(tracker, after) == ()


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("return n", "return 2 * n", "it runs lib.py:used"),
        ("n=1", "n=2", "it runs lib.py:used"),
        ("SIZE = 1", "SIZE = 2", "top level"),
        ("rate = 1", "rate = 2", "top level"),
        ("rate = 1", "rate = 1\n    __slots__ = ()", "top level"),
        ("def other", "@register\ndef other", "top level"),
        ("other()", "other(n=build())", "top level"),
        ("class Model", "class Model(Base)", "top level"),
        ("    def call(self): return 3\n", "", "top level"),
        ("SIZE = 1", "SIZE = 1\nos.environ['OMP_NUM_THREADS'] = '1'", "top level"),
        ("SIZE = 1", "SIZE = 1\nDEBUG = True", "top level"),
        ("import os", "import posix as os", "top level"),
        ("SIZE = 1", "match SIZE:\n    case 1: import os\n    case _: os = None", "top level"),
        ("import os", "import os, patches", "now imports patches"),
        ("def other(): return 2", "def other(: return 2", "top level"),
    ],
)
def test_edits_that_reach(tracker, old, new, reason):
    assert reason in " ".join(reasons(tracker, LIBRARY.replace(old, new)))


@pytest.mark.parametrize(
    "name", ["pyproject.toml", "tests/pytest.ini", "requirements.txt", "uv.lock", ".env"]
)
def test_settings_and_pins_reach_everything(tracker, name):
    assert tracker({name: "a"}, {name: "b"}).everything == f"{name} changed"


def test_a_removed_or_a_new_module_reaches_everything_but_a_test_file_does_not(tracker):
    test = "import os, pytest\npytestmark = pytest.mark.slow\ndef test_new(): pass\n"
    both = {"test_old.py": "import pytest"}

    assert not tracker(both, both | {"test_new.py": test}).everything
    assert "plugin.py" in tracker(both, both | {"plugin.py": ""}).everything
    assert "was removed" in tracker(both | {"gone.py": ""}, both).everything


def test_a_docstring_counts_where_the_project_reads_docstrings(tracker):
    before = LIBRARY + "def grammar(): return used.__doc__\n"

    assert tracker({"lib.py": before}, {"lib.py": before.replace("What", "How")}).everything


def test_a_file_that_is_only_asked_for_reaches_the_function_that_names_it(tracker):
    library = {"lib.py": LIBRARY.replace("return n", "return os.path.exists('flags/slow')")}
    following = tracker(library, library | {"flags/slow": ""})

    assert following.add_test("a", Trace([("lib.py", 3)])).reasons
    assert not following.add_test("b", Trace([("lib.py", 6)])).reasons


@pytest.mark.parametrize(
    "doubt", [{"child_processes": True}, {"incomplete": "no tracer"}, {"too_few_calls": True}]
)
def test_in_doubt_a_test_is_reached(tracker, doubt):
    assert reasons(tracker, LIBRARY.replace("return 2", "return 5"), **doubt)


def test_native_threads_count_only_where_names_lead_to_the_change(tracker):
    before = LIBRARY.replace("return n", "return pool.map(other)")
    after = before.replace("return 2", "return 5")
    following = tracker({"lib.py": before}, {"lib.py": after})

    def reached(name, **trace):
        return bool(following.add_test(name, Trace([line_of(after, name)], **trace)).reasons)

    assert [reached("used"), reached("call", native_threads=True)] == [False, False]
    assert reached("used", native_threads=True)


STYLES = """\
def fast(): return 1
def slow(): return 1
def pick(style):
    return {
        "fast": lambda: fast(),
        "slow": lambda: slow(),
    }[style]
def through_a_variable(rare):
    handlers = []
    handlers.append(slow)
    return lambda: handlers[rare]()
def compiled_earlier(): return CACHE.get(slow)
"""


@pytest.mark.parametrize(
    ("lines", "doubt", "reached"),
    [
        ((3, 5, 1), {}, False),
        ((3, 5, 1), {"native_threads": True}, True),
        ((3, 5, 1), {"lasting": [("lib.py", 3)]}, True),
        ((3, 5, 1), {"parameters": ["slow"]}, True),
        ((3, 6), {}, True),
        ((8,), {}, True),
        ((12,), {}, True),
    ],
)
def test_a_closure_that_never_ran_was_not_compiled(tracker, lines, doubt, reached):
    after = STYLES.replace("slow(): return 1", "slow(): return 2")
    trace = Trace([("lib.py", line) for line in lines], compiler=True, **doubt)

    found = tracker({"lib.py": STYLES}, {"lib.py": after}).add_test("a", trace)

    assert bool(found.reasons) is reached


def test_only_closures_with_no_way_to_the_change_need_no_search_for_rare_branches(tmp_path):
    """A namesake that looks up computed names is in doubt only where it runs itself."""
    for side, text in (("a", STYLES), ("b", STYLES.replace("slow(): return 1", "slow(): pass"))):
        (tmp_path / side).mkdir()
        (tmp_path / side / "lib.py").write_text(text)
        (tmp_path / side / "other.py").write_text("def fast(name): return getattr(str, name)\n")

    files = ["lib.py", "other.py"]
    watch = change.between(tmp_path / "a", tmp_path / "b", ["lib.py"], files, Path()).watch()

    assert watch.harmless == {"lib.py": [(5, 5)]}
    assert watch.branching["other.py"] == [(1, 1)]


def test_a_test_that_crashed_leaves_all_later_ones_in_doubt(tracker):
    following = tracker({"lib.py": LIBRARY}, {"lib.py": LIBRARY + "# A comment."})

    assert following.add_test("a", None).reasons
    assert following.add_test("b", Trace()).reasons


def test_a_changed_library_reaches_the_tests_after_the_one_that_loads_it(tracker):
    following = tracker({"fast.so": "1"}, {"fast.so": "2"})

    opened = ([], ["fast.so"], [])
    assert [bool(following.add_test("a", Trace(opened=one)).reasons) for one in opened] == [
        False,
        True,
        True,
    ]


def test_a_changed_extension_that_is_imported_with_the_tests_reaches_everything(tracker):
    following = tracker({"fast.so": "1"}, {"fast.so": "2"})

    following.add_imports(Trace(opened=["fast.so"]), ["fast.so"])

    assert following.everything == "the tests import fast.so"


SETUP = """\
HOOKS, CALLS = [], []
class Options:
    def choose(self, mode): self.mode = mode
OPTIONS = Options()
def work(): return 1
def register(): HOOKS.append(work)
def count(): CALLS.append(1)
def run_hooks(): HOOKS[0]()
def by_mode(): OPTIONS.mode and work()
"""


@pytest.mark.parametrize(
    ("earlier", "later", "needs"),
    [
        ("register", ["run_hooks", "work"], ("0", "4", "5", "6", "7")),
        ("choose", ["by_mode", "work"], ("0", "4", "5", "6", "7")),
        ("register", ["by_mode", "work"], ()),
        ("register", ["run_hooks"], ()),
        ("count", ["count", "work"], ()),
    ],
    ids=["a_global", "an_attribute", "other_state", "not_reached", "its_own_counter"],
)
def test_a_reached_test_needs_those_that_set_up_what_it_reads(tracker, earlier, later, needs):
    after = SETUP.replace("return 1", "return 2")
    following = tracker({"lib.py": SETUP}, {"lib.py": after})
    for number in range(8):
        assert not following.add_test(str(number), Trace([line_of(after, earlier)])).reasons

    found = following.add_test("last", Trace([line_of(after, name) for name in later]))

    assert found.needs == needs
