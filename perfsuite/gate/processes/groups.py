"""A process with all that it has started. Linux has groups for that, and elsewhere psutil does."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

import psutil

from perfsuite.runtime import system


def apart() -> dict[str, Any]:
    """Options for Popen, with which a terminal's Ctrl-C reaches only the gate."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def members(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    return []


class Suspension:
    def __init__(self, pid: int) -> None:
        self._pid, self._members = pid, [] if system.LINUX else members(pid)
        self._apply(stop=True)

    def _apply(self, *, stop: bool) -> None:
        if sys.platform == "linux" and system.LINUX:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGSTOP if stop else signal.SIGCONT)
        for process in self._members:
            with suppress(psutil.Error):
                process.suspend() if stop else process.resume()

    def end(self) -> None:
        self._apply(stop=False)
