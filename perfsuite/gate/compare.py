"""The one driver: from a request to its result, for the gate, the plugin and the studies."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from perfsuite.checkout import sources as checkout
from perfsuite.checkout import temporary_folder, workspace
from perfsuite.checkout.git import Repository
from perfsuite.errors import PerfsuiteError
from perfsuite.gate import borrowing, conclusion
from perfsuite.gate.budget import Budget
from perfsuite.gate.comparison import Comparison
from perfsuite.gate.processes.reaper import Reaper
from perfsuite.gate.processes.signals import interruptible
from perfsuite.gate.request import Request
from perfsuite.judge import shards
from perfsuite.report.progress import Step
from perfsuite.results.gate_result import Result


class Driver:
    """Holds both sides' trees, as they were when it was made."""

    def __init__(
        self, request: Request, sources: checkout.Sources, reaper: Reaper, began: float
    ) -> None:
        """`began` is when the copying did."""
        self.sources, self._reaper, execution = sources, reaper, request.execution
        self.comparisons: list[Comparison] = []
        self._space = None
        if self._has_work(request) or execution.may_change_pythons:
            self._space = workspace.prepare(
                sources,
                execution.python,
                {"base": execution.base_python, "head": execution.head_python},
                execution.variables or dict(os.environ),
                follow_pins=execution.pins,
                owner=reaper,
                announce=lambda stage: execution.show(Step(stage, 0, 0)),
            )
        self._spent = time.monotonic() - began - (self._space.setup_seconds if self._space else 0)

    def _has_work(self, request: Request) -> bool:
        """Where pytest itself runs the tests, the same source leaves the gate nothing to run."""
        sources, execution = self.sources, request.execution
        differ = (
            sources.changed or sources.unmatched or execution.base_python != execution.head_python
        )
        return bool(differ or sources.merged.all or request.judging.plain is None)

    @property
    def may_have_work(self) -> bool:
        return self._space is not None

    def run(self, request: Request) -> Result:
        """`request` may name fewer tests than before, and add plain pytest's times."""
        began = time.monotonic()
        if not (self._space and self._has_work(request)):
            return conclusion.unchanged(self.sources, request.judging.plain or {})
        space, execution = self._space, request.execution
        if execution.may_change_pythons and execution.base_python and execution.head_python:
            pythons = {"base": execution.base_python, "head": execution.head_python}
            space = replace(space, pythons=pythons)
        budget = Budget(self.sources.merged.budget, self._spent)
        self.comparisons.append(comparison := Comparison(request, space, self._reaper, budget))
        try:
            comparison.run()
            result = borrowing.complete(comparison.evidence(), compare)
        except KeyboardInterrupt:
            result = conclusion.conclude(comparison.evidence(), interrupted=True)
        return replace(result, seconds=time.monotonic() - began)


@contextmanager
def prepared(request: Request) -> Iterator[Driver]:
    """The trees are in a folder that is removed afterwards, with every worker."""
    subject, driver, began = request.subject, None, time.monotonic()
    repository = Repository.around(subject.folder)
    revisions = checkout.revisions(
        repository, subject.base, subject.head, same=subject.base_is_head
    )
    folder = temporary_folder.make(repository.root)
    reaper = Reaper(folder)
    try:
        sources = checkout.make(
            repository,
            folder,
            subject.folder,
            revisions,
            request.override,
            subject.tests_from,
            subject.untracked_code,
        )
        yield (driver := Driver(request, sources, reaper, began))
    except (OSError, PerfsuiteError) as error:
        if temporary_folder.says_full(str(error)) or temporary_folder.is_full(folder):
            raise PerfsuiteError(temporary_folder.no_room(folder)) from None
        raise
    finally:
        comparisons = driver.comparisons if driver else []
        late = [each.budget.overrun for each in comparisons if each.budget.left() < 0]
        reaper.close(min(late, default=math.inf))
        for comparison in comparisons:
            comparison.kill()


def compare(request: Request) -> Result:
    """Raises PerfsuiteError for bad input. An interrupted run returns what it had measured."""
    began = time.monotonic()
    with interruptible():
        try:
            with prepared(request) as driver:
                return replace(driver.run(request), seconds=time.monotonic() - began)
        except KeyboardInterrupt:
            return shards.interrupted(Result("inconclusive", (), shard=request.subject.shard))
