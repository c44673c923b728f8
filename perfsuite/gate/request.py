"""What a caller asks of the gate."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from perfsuite import metrics
from perfsuite.checkout.trees import BorrowedTests
from perfsuite.report.progress import Step
from perfsuite.results.gate_result import Shard
from perfsuite.settings import Settings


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
    python: str | None = None
    """For both sides. A side's own also turns off following its pins."""
    base_python: str | None = None
    head_python: str | None = None
    limit: float | None = None
    budget: float | None = None
    timeout: float | None = None
    setup: str | None = None
    device: str | None = None
    strict: bool = False
    all: bool = False
    """Measure the benchmarks that the change does not reach, too."""
    shard: Shard | None = None
    pytest_args: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    """In place of the paths among `pytest_args`."""
    variables: dict[str, str] | None = None
    """The tests' environment; by default this process's."""
    only: Collection[str] | None = None
    slowed: bool = False
    """Lengthen each of head's batches by twice the limit, for calibration."""
    confirm: bool = True
    """False takes a suspect for a regression, where one is known and only its origin sought."""
    time_only: bool = False
    most_pairs: int | None = None
    """Of screening, where an estimate is all that is wanted."""
    tests_from: BorrowedTests | None = None
    pins: bool = True
    command: tuple[str, ...] = ()
    """How to rerun this comparison, if not by `gate`."""
    show: Callable[[Step], None] = lambda step: None

    def labelled(self, label: str) -> "Request":
        """The same, with `label` before each line of progress."""
        return replace(
            self, show=lambda step: self.show(replace(step, stage=f"{label}, {step.stage}"))
        )

    def override(self, settings: Settings) -> Settings:
        return replace(
            settings,
            limit=self.limit or settings.limit,
            limits=dict.fromkeys(metrics.BY_NAME) if self.time_only else settings.limits,
            budget=self.budget or settings.budget,
            timeout=self.timeout or settings.timeout,
            setup=self.setup or settings.setup,
            device=self.device or settings.device,
            strict=self.strict or settings.strict,
            all=self.all or settings.all,
        )
