"""Runs the tests that the gate names, and pauses each at its `benchmark` call."""

from __future__ import annotations

import sys
import threading
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from . import (
    bridge,
    catalogue,
    environment,
    gauges,
    origins,
    outputs,
    probes,
    processors,
    profiling,
)
from .channel import Channel
from .subject import Subject

MAX_DETAIL = 4000


def _verdict(reports: list[Any]) -> tuple[str, str, str]:
    """The status, a line that says why, and the traceback."""
    for report in reports:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            lines = (crash.message if crash else report.longreprtext).strip().splitlines()
            errors = [line[1:].strip() for line in lines if line.startswith("E  ")]
            return "failed", [*errors, *lines, "failed"][0], report.longreprtext[-MAX_DETAIL:]
    for report in reports:
        if report.skipped:
            expected = hasattr(report, "wasxfail")
            return "skipped", "expected to fail" if expected else str(report.longrepr[-1]), ""
    return ("passed", "", "") if reports else ("failed", "it did not run", "")


class Runner:
    def __init__(self, job: Mapping[str, Any], channel: Channel, items: Mapping[str, Any]) -> None:
        self._job, self._channel, self._items = job, channel, items
        self._command: dict[str, Any] = {}
        self._reports: list[Any] = []
        self._fixture: Any = None
        self._found: dict[str, Any] = {}
        self._known = set(sys.modules)
        self._imported_by_call: set[str] = set()

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    def serve(self, session: Any) -> None:
        session.config.pluginmanager.register(self)
        bridge.intercept(self._measure)
        while (command := self._channel.receive())["do"] != "end":
            if command["do"] == "describe":
                self._channel.send("described", environment=environment.describe())
            elif command["id"] in self._items:
                self._run(session, command)
            else:
                self._channel.send("done", status="absent", reason="its id changes between runs")
        with suppress(Exception):
            bridge.tear_down(session)

    def _run(self, session: Any, command: dict[str, Any]) -> None:
        item, following = self._items[command["id"]], self._items.get(command["next"])
        self._command, self._reports, self._fixture = command, [], None
        threads, room = threading.active_count(), gauges.Room()
        self._found = {}
        try:
            bridge.tear_down(session, item)
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
            status, reason, detail = _verdict(self._reports)
            busy = threading.active_count() > threads and profiling.is_busy()
            spoiled = busy or room.used() > 0.5
        except (Exception, KeyboardInterrupt, pytest.exit.Exception) as error:
            status, reason, detail, spoiled = "failed", f"it stopped pytest: {error!r}", "", True
        new = [name for name in list(sys.modules) if name not in self._known]
        self._known.update(new)
        files = origins.module_files(new)
        self._channel.send(
            "done",
            status=status,
            reason=catalogue.portable(reason, self._job)[:300],
            detail=catalogue.portable(detail, self._job),
            spoiled=spoiled,
            strays=origins.strays(files, self._job),
            imported=[
                name
                for name, file in files.items()
                if origins.is_installed(file) and name not in self._imported_by_call
            ],
            extra_info=_plain(getattr(self._fixture, "extra_info", {})),
            params=_plain(getattr(self._fixture, "params", None) or {}),
            **self._found,
        )

    def _record_output(self, result: Any) -> None:
        path = Path(self._job["folder"], f"output-{uuid.uuid4().hex}")
        self._found["output"] = outputs.record(result, path, self._job["folder"])

    def _measure(self, subject: Subject, fixture: Any) -> None:
        self._fixture = fixture
        before = set(sys.modules)
        subject.slowdown = self._command["slowdown"]
        if self._command["output"]:
            subject.on_first_result = self._record_output
        subject.warm_up()
        room, warm = gauges.Room(), subject.calls
        profiler = profiling.Profiler(subject, self._job["tree"])
        self._channel.send("ready", cost=subject.cost, rounds=subject.rounds, room=subject.room)
        while (command := self._channel.receive())["do"] != "finish":
            if command["do"] == "batch":
                processors.move_to(command["processor"])
                seconds = subject.batch(command["calls"])
                left = room.calls_left(subject.calls - warm)
                subject.room = left + subject.calls - warm
                self._channel.send("timed", seconds=seconds, cost=subject.cost, room=left)
            elif command["do"] == "probe":
                self._channel.send("probed", readings=probes.probe(subject, command))
            elif command["do"] == "profile":
                table = profiler.profile(command["what"], command["calls"])
                self._channel.send("profiled", table=table)
            else:
                break
        subject.finish(whole=self._command["whole"])
        self._found["first_call"] = subject.first_call
        self._imported_by_call |= set(sys.modules) - before


def _plain(values: Mapping[Any, Any], depth: int = 2) -> dict[str, Any]:
    """Numbers and short text only: a parameter may be a whole array."""
    kept: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict) and depth > 1:
            kept[str(key)] = _plain(value, depth - 1)
        elif (isinstance(value, (int, float)) and abs(value) < 1e18) or (
            isinstance(value, str) and len(value) <= 200
        ):
            kept[str(key)] = value
    return kept
