"""Many comparisons of commits, for `bisect` and `history`."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from perfsuite.checkout.git import Repository
from perfsuite.checkout.trees import BorrowedTests
from perfsuite.gate import compare
from perfsuite.gate.processes.signals import INTERRUPTED
from perfsuite.gate.request import Request
from perfsuite.results.gate_result import Result


class Comparer:
    def __init__(self, request: Request, repository: Repository) -> None:
        self._request, self.repository = request, repository
        self.count = 0
        self.label = ""

    def use_tests_of(self, commit: str, files: Collection[PurePosixPath]) -> None:
        self._request = replace(self._request, tests_from=BorrowedTests(commit, files))

    def request(self, base: str, head: str, **changes: Any) -> Request:
        self.count += 1
        request = replace(self._request, base=base, head=head, **changes)
        return request.labelled(f"{self.label}{base[:9]}..{head[:9]}")

    def compare(self, base: str, head: str, **changes: Any) -> Result:
        """An interruption ends the whole study, and not just this comparison."""
        result = compare.compare(self.request(base, head, **changes))
        if INTERRUPTED in result.problems:
            raise KeyboardInterrupt
        return result
