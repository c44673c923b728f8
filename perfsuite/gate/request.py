"""What a caller asks of the gate."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from perfsuite.report.progress import Step
from perfsuite.results.gate_result import Shard


@dataclass(frozen=True, kw_only=True)
class Request:
    """An option left at None comes from the project's settings."""

    folder: Path
    base: str | None = None
    """A revision; by default the merge base with the default branch."""
    head: str | None = None
    """A revision; by default the working tree."""
    base_is_head: bool = False
    """Compare the working tree with itself."""
    base_python: str | None = None
    head_python: str | None = None
    limit: float | None = None
    budget: float | None = None
    timeout: float | None = None
    strict: bool = False
    shard: Shard | None = None
    pytest_args: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    """In place of the paths among `pytest_args`."""
    only: Collection[str] | None = None
    slowed: bool = False
    """Lengthen each of head's batches by twice the limit, for calibration."""
    show: Callable[[Step], None] = lambda step: None
