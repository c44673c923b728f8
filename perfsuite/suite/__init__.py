"""Where the suite's tests are. A wheel holds them here; a checkout, at its top level."""

from pathlib import Path

FOLDERS = ("tests/benchmarks", "tests/correctness")


def root() -> Path:
    here = Path(__file__).resolve().parent
    return here if (here / ".github").is_dir() else here.parent.parent
