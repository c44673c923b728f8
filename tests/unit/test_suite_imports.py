"""People copy the suite, so it may use only the names that stay."""

import re
from pathlib import Path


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
