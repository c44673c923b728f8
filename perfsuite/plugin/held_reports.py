"""Holding a benchmark's reports back until its verdict, so that a regression fails its own test."""

from collections.abc import Callable, Generator

import pytest

from perfsuite.plugin import bridge

Judge = Callable[[str], list[str]]
"""From a test's id to the lines that say why it fails, if it does."""


class HeldReports:
    """A plugin. The exit code, JUnit and `--lf` all read the reports, and so all agree."""

    def __init__(self, is_pending: Callable[[str], bool], judge: Judge) -> None:
        self._is_pending, self._judge = is_pending, judge
        self._held: dict[pytest.Item, list[pytest.TestReport]] = {}

    @pytest.hookimpl(specname="pytest_runtest_protocol")
    def pytest_runtest_protocol_unreported(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool:
        self._held[item] = bridge.run_without_reporting(item, nextitem)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        result = yield
        # A plugin that runs the test in its own way has reported it already.
        self._held.setdefault(item, [])
        if not self._is_pending(item.nodeid):
            self._report(item)
        return result

    def _report(self, item: pytest.Item) -> None:
        reports = self._held.pop(item)
        if all(report.passed for report in reports) and (lines := self._judge(item.nodeid)):
            reports = reports or [
                pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "call")
            ]
            for report in (report for report in reports if report.when == "call"):
                report.outcome, report.longrepr = "failed", "\n".join(lines)
        if reports:
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
            for report in reports:
                item.ihook.pytest_runtest_logreport(report=report)
            item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    def release(self) -> None:
        for item in list(self._held):
            self._report(item)
