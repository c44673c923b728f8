"""`perfsuite run`."""

from pathlib import Path
from typing import Annotated

import typer

from perfsuite import suite


def run(
    pytest_args: Annotated[list[str] | None, typer.Argument(metavar="[-- PYTEST_ARGS]")] = None,
) -> None:
    """Run the shipped suite from any folder. Saved runs go to ./.benchmarks."""
    import pytest

    root = suite.root()
    given = pytest_args or []
    ours = [
        word
        for word in given
        if word.startswith(suite.FOLDERS) and (root / word.partition("::")[0]).exists()
    ]
    paths = [str(root / word) for word in ours or suite.FOLDERS]
    fixed = ["-c", str(root / "pyproject.toml"), "-o", f"cache_dir={Path.cwd() / '.pytest_cache'}"]
    raise typer.Exit(pytest.main([*paths, *fixed, *(word for word in given if word not in ours)]))
