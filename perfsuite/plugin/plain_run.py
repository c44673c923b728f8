"""Watching pytest's own run of the tests, so that the gate need not run head's again."""

import os
import sys
from collections.abc import Callable, Generator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from perfsuite.errors import PerfsuiteError
from perfsuite.gate.first_run import FirstRun
from perfsuite.gate.reach.tracking import Reach, Tracker
from perfsuite.plugin import bridge
from perfsuite.worker import lazy_results, origins, protocol
from perfsuite.worker.bridge import max_time
from perfsuite.worker.recording import Recorder
from perfsuite.worker.runner import outcome_of, plain
from perfsuite.worker.timed_call import TimedCall


class PlainRun:
    """A plugin. Without a recorder it notes only how each test ended, and its time."""

    def __init__(
        self,
        recorder: Recorder | None,
        tracker: Tracker | None,
        modules: Mapping[str, str],
        root: str,
    ) -> None:
        """`modules` has the file name of each module that the sides take from their trees."""
        self._modules, self._root = dict(modules), root
        self._recorder, self._tracker = recorder, tracker
        self.runs: dict[str, FirstRun] = {}
        self.refusal: PerfsuiteError | None = None
        self._reports: list[pytest.TestReport] = []
        self._call = protocol.Call()
        self._fixture: Any = None
        self._rest_unwatched = False
        self.last_benchmark: str | None = None
        """The tests after it can reach nothing, so they run without the tracer."""
        self.on_test: Callable[[int], None] = lambda done: None

    def around_timing(
        self, fixture: Any, call: TimedCall | None, time_it: Callable[[], Any]
    ) -> Any:
        """`call` makes the calls that may be watched. It is None if there are none."""
        self._fixture = fixture
        if self._recorder and call:
            self._recorder.watch_call(call, max_time(fixture))
            call.close()
        elif self._recorder:
            self._recorder.give_up("pedantic has no warm-up rounds in which to watch it")
        with self._recorder.paused() if self._recorder else nullcontext():
            result = time_it()
        self._call = protocol.Call(lazy=lazy_results.describe(result))
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._reports.append(report)
        return report

    def _doubt_installed_copies(self, tracker: Tracker) -> None:
        """If pytest runs an installed copy of the project, none of it is seen to run."""
        for name, file in origins.module_files(self._modules.keys() & sys.modules.keys()).items():
            is_namesake = Path(file).name == self._modules.pop(name)
            if is_namesake and not origins.in_project(os.path.realpath(file), self._root):
                tracker.reach_everything(f"pytest imports `{name}` from outside the checkout")

    def _stop_watching(self, config: pytest.Config) -> None:
        if self._recorder:
            config.pluginmanager.unregister(self._recorder)
            self._recorder, self._rest_unwatched = None, True

    def _reach(self, test: str) -> Reach:
        if self._rest_unwatched:
            return Reach(("it was not known to be a benchmark, so it was not watched",))
        if self._tracker:
            self._doubt_installed_copies(self._tracker)
        try:
            return (
                self._tracker.add_test(test, self._recorder.trace)
                if self._tracker and self._recorder
                else Reach()
            )
        except PerfsuiteError as error:
            self.refusal = error
            return Reach((str(error),))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._reports, self._fixture = [], None
        result = yield
        run = FirstRun(outcome_of(self._reports[-3:]), reach=self._reach(item.nodeid))
        if run.outcome.status == "passed" and (measured := bridge.measured_by(self._fixture)):
            call = replace(
                self._call, params=plain(measured.params), extra_info=plain(measured.extra_info)
            )
            times = measured.stats["min"], max(measured.median, measured.stats["mean"])
            run = replace(run, outcome=protocol.Outcome("measured"), call=call, plain=times)
        self.runs[item.nodeid] = run
        if item.nodeid == self.last_benchmark:
            self._stop_watching(item.config)
        self.on_test(len(self.runs))
        return result
