"""One worker interpreter, and whichever of it and its forked child is on the line."""

import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from perfsuite import worker
from perfsuite.gate.reaper import Reaper

BOOT = Path(worker.__file__).with_name("boot.py")

Message = dict[str, Any]


class LostError(Exception):
    """The process died or hung. `detail` is the last it printed."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason)
        self.reason, self.detail = reason, detail


def _death(status: int) -> str:
    if status >= 0:
        return f"the process exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    name = names.get(-status, f"signal {-status}")
    if name == "SIGKILL":
        return "the process was killed by SIGKILL, as when it runs out of memory"
    return f"the process crashed with {name}"


class Process:
    def __init__(
        self, python: str, job: Path, cwd: Path, env: Mapping[str, str], reaper: Reaper
    ) -> None:
        self._reaper, self._log = reaper, job.with_name("log")
        with self._log.open("wb") as log:
            self._popen = subprocess.Popen(
                [python, str(BOOT), str(job)],
                cwd=cwd,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        reaper.watch(self._popen.pid)
        self.alive = True
        self.runner: int | None = None
        """The process that runs tests: a forked child, or the interpreter itself."""
        self._suspended = False
        self._asked_at, self._log_start = time.monotonic(), 0
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        assert self._popen.stdout
        with self._popen.stdout as lines:
            for line in lines:
                if line.startswith(b'{"kind"'):
                    with suppress(ValueError):
                        self._messages.put(json.loads(line))
        self._messages.put({"kind": "closed"})

    def send(self, do: str, **fields: Any) -> None:
        assert self._popen.stdin
        self.resume()
        if do == "run":
            self._log_start = self._log.stat().st_size
        with suppress(OSError, ValueError):
            self._popen.stdin.write(json.dumps({"do": do, **fields}).encode() + b"\n")
            self._popen.stdin.flush()
        self._asked_at = time.monotonic()

    def _next(self, deadline: float) -> Message | None:
        """Polls too, because a test's own child processes can hold the pipe open."""
        while True:
            try:
                message = self._messages.get(timeout=0.25)
            except queue.Empty:
                if self._popen.poll() is None:
                    if time.monotonic() > deadline:
                        return None
                    continue
                message = {"kind": "closed"}
            return message

    def receive(self, timeout: float) -> Message:
        """The answer to the last command, within `timeout` seconds of sending it."""
        message = self._next(self._asked_at + timeout)
        if message is None:
            where = self._stack()
            self.drop_runner()
            raise LostError(f"timed out after {timeout:g} s", where)
        if message["kind"] == "serving":
            self.runner = message["pid"]
            self._reaper.watch(message["pid"])
        elif message["kind"] == "exited":
            self._forget_runner()
            raise LostError(_death(message["status"]), self._printed())
        elif message["kind"] == "closed":
            with suppress(subprocess.TimeoutExpired):
                self._popen.wait(2)
            self.kill()
            raise LostError(_death(self._popen.returncode), self._printed())
        return message

    def _printed(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(self._log_start, self._log.stat().st_size - 64_000))
            text = log.read().decode("utf-8", "replace")
        noise = r"(?m)^(Extension modules:|  File .*[/\\](_pytest|pluggy|worker)[/\\]).*\n?"
        return re.sub(noise, "", text).strip()[-4000:]

    def _stack(self) -> str:
        if sys.platform != "win32":
            with suppress(ProcessLookupError):
                os.kill(self.runner or self._popen.pid, signal.SIGUSR2)
            time.sleep(0.2)
        return self._printed()

    def _forget_runner(self) -> None:
        if self.runner:
            self._reaper.kill(self.runner)
        self.runner, self._suspended = None, False

    @property
    def forked(self) -> bool:
        return self.runner not in (None, self._popen.pid) and sys.platform == "linux"

    def drop_runner(self) -> None:
        """Kill the runner. The parent of a forked one stays, ready to fork again."""
        if not self.forked:
            self.kill()
            return
        self._forget_runner()
        deadline = time.monotonic() + 30
        while (message := self._next(deadline)) and message["kind"] != "closed":
            if message["kind"] == "exited":
                return
        self.kill()

    def kill(self) -> None:
        if self.alive:
            self.alive = False
            self._forget_runner()
            self._reaper.kill(self._popen.pid)
            self._popen.wait()
            assert self._popen.stdin
            with suppress(OSError):
                self._popen.stdin.close()

    def _signal(self, *, stop: bool) -> None:
        if not self.runner or stop == self._suspended:
            return
        self._suspended = stop
        with suppress(ProcessLookupError, PermissionError, psutil.Error):
            if sys.platform == "win32":
                process = psutil.Process(self.runner)
                process.suspend() if stop else process.resume()
            else:
                group = self.runner if self.forked else self._popen.pid
                os.killpg(group, signal.SIGSTOP if stop else signal.SIGCONT)

    def suspend(self) -> None:
        """A waiting side's background threads would slow the other side, and so hide."""
        self._signal(stop=True)

    def resume(self) -> None:
        self._signal(stop=False)
