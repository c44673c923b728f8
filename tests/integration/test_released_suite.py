"""People copy the suite, so the released one must run against today's package."""

import re
import tarfile
from pathlib import Path

RELEASED = Path(__file__).parents[1] / "samples/suite_1.tar.gz"

# Every test function runs, with its first and last parameters. Today's suite runs them all.
THINNED = """
import itertools, pytest
@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    groups = [list(group) for _, group in itertools.groupby(items, lambda item: item.function)]
    items[:] = dict.fromkeys(item for group in groups for item in (group[0], group[-1]))
"""


def test_a_copy_of_the_released_suite_passes(project):
    with tarfile.open(RELEASED) as archive:
        archive.extractall(project.root, filter="data")
    project.write("tests/conftest.py", THINNED)

    done = project.pytest("--benchmark-max-time=0.001", "--benchmark-min-rounds=1")

    assert done.returncode == 0
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 50
    assert "findings from this run" in done.stdout


def test_todays_suite_imports_only_the_public_surface():
    root = Path(__file__).parents[2]
    files = [
        root / "conftest.py",
        *root.glob("tests/benchmarks/*.py"),
        *root.glob("tests/correctness/*.py"),
    ]

    imported = {
        name for file in files for name in re.findall(r"from perfsuite\.(\w+)", file.read_text())
    }

    assert imported == {"plugin", "testing", "workloads"}
