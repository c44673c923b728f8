"""A pytest plugin that collects once, then forks runners or becomes one, as the gate says."""

from __future__ import annotations

import faulthandler
import gc
import importlib
import os
import signal
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from . import catalogue, forking, origins
from .channel import Channel
from .runner import MAX_DETAIL, Runner


class Session:
    def __init__(self, job: Mapping[str, Any], channel: Channel) -> None:
        self._job, self._channel = job, channel
        self._problems: list[dict[str, str]] = []
        self._wanted: list[str] = []
        self._unmatched: list[str] = []
        if hasattr(signal, "SIGUSR2"):
            # The gate asks where a hung test is before it kills it.
            faulthandler.register(signal.SIGUSR2, file=os.dup(2), all_threads=False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> bool | None:
        """A path or id that only the other side has is no usage error here."""
        config = session.config
        if config.option.pyargs or not (self._job["paths"] or config.option.file_or_dir):
            return None
        self._wanted = self._job["paths"] or list(config.args)
        paths = dict.fromkeys(argument.partition("::")[0] for argument in self._wanted)
        config.args = [path for path in paths if Path(path).exists()]
        self._unmatched = self._wanted
        return None if config.args else True

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self._wanted:
            chosen = {
                argument: [item for item in items if catalogue.matches(item, argument, self._job)]
                for argument in self._wanted
            }
            self._unmatched = [argument for argument in chosen if not chosen[argument]]
            kept = {item for found in chosen.values() for item in found}
            items[:] = [item for item in items if item in kept]

    def pytest_collectreport(self, report: Any) -> None:
        if report.passed:
            return
        detail = catalogue.portable(report.longreprtext, self._job)[-MAX_DETAIL:]
        lines = detail.strip().splitlines()
        errors = [line[1:].strip() for line in lines if line.startswith("E  ")]
        reason = str(report.longrepr[-1]) if report.skipped else (errors or lines)[-1]
        found = {"status": report.outcome, "reason": reason[:300], "detail": detail}
        self._problems.append({"id": report.nodeid, **found})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        tests = [catalogue.describe(item, self._job) for item in session.items]
        items = {catalogue.portable(item.nodeid, self._job): item for item in session.items}
        # Otherwise each child's first full collection copies every page of TensorFlow's objects.
        gc.freeze()
        self._channel.send(
            "collected",
            tests=tests,
            problems=self._problems,
            paths=session.config.option.file_or_dir or [],
            unmatched=[catalogue.portable(argument, self._job) for argument in self._unmatched],
            hazard=forking.hazard(),
            strays=origins.strays(origins.module_files(list(sys.modules)), self._job),
        )
        while (command := self._channel.receive())["do"] != "end":
            if command["do"] == "preload":
                self._preload(command["modules"])
            elif command["do"] == "fork":
                self._fork(session, items)
            elif command["do"] == "serve":
                self._serve(session, items)
                break
        return True

    def _preload(self, modules: list[str]) -> None:
        for name in modules:
            with suppress(Exception):
                importlib.import_module(name)
        gc.freeze()
        self._channel.send("preloaded", hazard=forking.hazard())

    def _serve(self, session: Any, items: Mapping[str, Any]) -> None:
        forking.volunteer_for_oom_kill()
        self._channel.send("serving", pid=os.getpid())
        Runner(self._job, self._channel, items).serve(session)

    def _fork(self, session: Any, items: Mapping[str, Any]) -> None:
        if pid := forking.fork():
            self._channel.send("exited", status=os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            return
        try:
            self._serve(session, items)
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
            os._exit(1)
        os._exit(0)
