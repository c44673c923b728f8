"""One side of the comparison, at work: its interpreters, runners and the test in progress."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from perfsuite.gate.process import LostError, Message, Process
from perfsuite.gate.reaper import Reaper
from perfsuite.judge.verdicts import Outcome
from perfsuite.worker.catalogue import portable

COLLECTION_TIMEOUT = 120.0
"""The least time allowed for imports, however short the timeout for a test."""


@dataclass(frozen=True)
class Launch:
    python: str
    cwd: Path
    folder: Path
    env: Mapping[str, str]
    job: Mapping[str, Any]
    timeout: float
    fork: bool


class EndedError(Exception):
    """The test ended on this side before its pair was complete."""


class Side:
    """Commands come in two halves, so that both sides can do slow, untimed work at once."""

    def __init__(self, name: str, launch: Launch, reaper: Reaper) -> None:
        self.name, self.launch, self._reaper = name, launch, reaper
        self.seed = 0
        self.slowdowns: dict[str, float] = {}
        self.hazard: str | None = None
        self.strays: dict[str, str] = {}
        self.on_strays: Callable[[], None] = lambda: None
        self.environment: dict[str, Any] = {}
        self.last: Message = {}
        """What the runner said at the end of its last test."""
        self._process: Process | None = None
        self._collection: Message | None = None
        self._outcome: Outcome | None = None
        self._measured = False
        self._lazy: dict[str, None] = {}
        self._preloaded = 0
        self._may_preload = True

    @property
    def forks(self) -> bool:
        return self.launch.fork and self.hazard is None

    def _running(self) -> Process | None:
        return self._process if self._process and self._process.alive else None

    def start(self) -> Process:
        """Start an interpreter, unless there is one. It imports and collects in the background."""
        if process := self._running():
            return process
        launch, job = self.launch, self.launch.folder / "job.json"
        job.write_text(json.dumps(launch.job), encoding="utf-8")
        chosen = os.environ.get("PYTHONHASHSEED", "")
        env = {**launch.env, "PYTHONHASHSEED": chosen if chosen.isdigit() else str(self.seed)}
        self._process = Process(launch.python, job, launch.cwd, env, self._reaper)
        self._collection, self._preloaded = None, 0
        return self._process

    def collection(self) -> Message:
        process = self.start()
        if self._collection is None:
            self._collection = process.receive(max(self.launch.timeout, COLLECTION_TIMEOUT))
            self.hazard = self._collection["hazard"]
            self._note_strays(self._collection)
        return self._collection

    def _note_strays(self, message: Message) -> None:
        if message.get("strays"):
            self.strays |= message["strays"]
            self.on_strays()

    def preload(self) -> None:
        """Import in the parent what fixtures imported lazily, or every child would pay again."""
        process = self._running()
        wanted = self.forks and self._may_preload and len(self._lazy) > self._preloaded
        if wanted and process and self._collection and not process.runner:
            process.send("preload", modules=list(self._lazy))
            self._preloaded = -len(self._lazy)

    def _await_preload(self) -> None:
        if self._preloaded >= 0 or not (process := self._running()):
            return
        self._preloaded = -self._preloaded
        with suppress(LostError):
            if not process.receive(max(self.launch.timeout, COLLECTION_TIMEOUT))["hazard"]:
                return
        self._may_preload = False
        process.kill()

    def settle(self) -> None:
        """Wait until the interpreter is idle. If it cannot start, `begin` will say why."""
        self._await_preload()
        with suppress(LostError):
            self.collection()

    def _runner(self) -> Process:
        self._await_preload()
        self.collection()
        process = self.start()
        if not process.runner:
            process.send("fork" if self.forks else "serve")
            process.receive(self.launch.timeout)
        return process

    def begin(
        self, test_id: str, following: str | None, *, whole: bool = False, output: bool = False
    ) -> None:
        self._outcome, self._measured, self.last = None, False, {}
        try:
            self._runner().send(
                "run",
                id=test_id,
                next=following,
                whole=whole,
                output=output,
                slowdown=self.slowdowns.get(test_id, 0),
            )
        except LostError as lost:
            self._lose(lost)

    def _lose(self, lost: LostError) -> None:
        self._outcome = Outcome("failed", lost.reason, portable(lost.detail, self.launch.job))

    def answer(self) -> Message:
        """The runner's next word; it then sleeps until asked again."""
        if self._outcome is None:
            assert self._process
            try:
                message = self._process.receive(self.launch.timeout)
            except LostError as lost:
                self._lose(lost)
                raise EndedError from None
            self._process.suspend()
            if message["kind"] != "done":
                self._measured = True
                return message
            self._done(message)
        raise EndedError

    def tell(self, do: str, **fields: Any) -> None:
        if self._outcome is None and self._process:
            self._process.send(do, **fields)

    def ask(self, do: str, **fields: Any) -> Message:
        self.tell(do, **fields)
        return self.answer()

    def _done(self, message: Message) -> None:
        self.last = message
        outcome = Outcome(message["status"], message["reason"], message.get("detail", ""))
        self._outcome = outcome
        self._lazy |= dict.fromkeys(message.get("imported", ()))
        self._note_strays(message)
        if message.get("spoiled"):
            self.end_runner()

    def finish(self) -> None:
        """Let the test go on from its benchmark call, to its assertions."""
        if self._outcome is None and self._process:
            self._process.send("finish")
        else:
            self._measured = False

    def outcome(self) -> Outcome:
        while self._outcome is None:
            with suppress(EndedError):
                self.answer()
                self.finish()
        measured = self._measured and self._outcome.status == "passed"
        return replace(self._outcome, status="measured") if measured else self._outcome

    def describe(self) -> None:
        """Record the environment, in a runner whose tests have set TensorFlow up."""
        process = self._running()
        if process and process.runner and not self.environment:
            process.send("describe")
            with suppress(LostError):
                self.environment = process.receive(COLLECTION_TIMEOUT)["environment"]

    def _end(self, process: Process) -> None:
        process.send("end")
        with suppress(LostError):
            process.receive(min(self.launch.timeout, 30))

    def end_runner(self) -> None:
        if (process := self._running()) and process.runner:
            self._end(process)

    def stop(self) -> None:
        """End the interpreter, letting fixtures and pytest's own hooks clean up."""
        self.end_runner()
        self._await_preload()
        if process := self._running():
            if self._collection:
                self._end(process)
            process.kill()

    def kill(self) -> None:
        if self._process:
            self._process.kill()
