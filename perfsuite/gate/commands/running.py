"""One run of a shell command, within bounds on its time and its output."""

import io
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from perfsuite.files import MIB
from perfsuite.gate.budget import Budget
from perfsuite.gate.processes import groups
from perfsuite.gate.processes.pipe import death
from perfsuite.gate.processes.reaper import Reaper
from perfsuite.gate.processes.tree_memory import TreeMemory

KEPT_BYTES = 2000
"""Of each stream, so that a flood on one cannot push the error out of the other."""
MAX_COMPARED_BYTES = 16 * MIB


@dataclass(frozen=True)
class Finished:
    pid: int
    began: float
    """Seconds since the epoch."""
    seconds: float
    failure: str
    timed_out: bool
    printed: str
    """The end of its standard output, and then that of its standard error."""
    output: bytes | None
    """Its standard output, unless that is too long to compare."""
    peak_memory: float
    cpu: float
    has_read_disk: bool


class _Streams:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self.ends, self.output = {True: b"", False: b""}, bytearray()
        self.threads = [
            threading.Thread(
                target=self._read, args=[stream, stream is process.stdout], daemon=True
            )
            for stream in (process.stdout, process.stderr)
        ]
        for thread in self.threads:
            thread.start()

    def _read(self, stream: io.BufferedReader, is_output: bool) -> None:
        with stream:
            while data := stream.read1(MIB):
                self.ends[is_output] = (self.ends[is_output] + data[-KEPT_BYTES:])[-KEPT_BYTES:]
                if is_output and len(self.output) <= MAX_COMPARED_BYTES:
                    self.output += data


def _usage() -> tuple[float, int]:
    """The processor time of this process's ended children, and the blocks that they read."""
    if sys.platform == "win32":
        return 0.0, 0
    import resource

    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime, used.ru_inblock


def _words(command: str, prefix: Sequence[str]) -> str | list[str]:
    """The shell makes way for a plain command, so that the process is the program's own."""
    if sys.platform == "win32":
        return command
    is_plain = re.match(r"\s*[\w./'\"-]*python[\w.'\"]*\s", command)
    unquoted = re.sub(r"""'[^']*'|"[^"]*\"""", "", command)
    takes_over = is_plain and not re.search(r"[;&|\n]", unquoted)
    return [*prefix, "/bin/sh", "-c", f"exec {command}" if takes_over else command]


def run(
    command: str,
    cwd: Path,
    variables: Mapping[str, str],
    prefix: Sequence[str],
    reaper: Reaper,
    budget: Budget,
    timeout: float,
) -> Finished:
    """All that it started ends with it. Raises OutOfTimeError once the budget has been overrun."""
    before, began, started = _usage(), time.time(), time.perf_counter()
    process = subprocess.Popen(
        _words(command, prefix),
        shell=sys.platform == "win32",
        cwd=cwd,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **groups.apart(),
    )
    reaper.watch(process.pid)
    streams, memory, ended = _Streams(process), TreeMemory(process.pid), list[float]()

    def wait() -> None:
        process.wait()
        ended.append(time.perf_counter())

    (waiter := threading.Thread(target=wait, daemon=True)).start()
    try:
        while not ended and time.perf_counter() - started < timeout:
            budget.check()
            waiter.join(min(1.0, memory.read()))
        timed_out = not ended
    finally:
        reaper.kill(process.pid)
        for other in memory.seen:
            with suppress(psutil.Error):
                other.kill()
        waiter.join()
    for thread in streams.threads:
        thread.join(1.0)
    failure = death(process.returncode) if process.returncode else ""
    return Finished(
        process.pid,
        began,
        ended[0] - started,
        f"timed out after {timeout:g} s (`--timeout` allows more)" if timed_out else failure,
        timed_out,
        "\n".join(os.fsdecode(end).strip() for end in streams.ends.values())
        .replace("\r\n", "\n")
        .strip(),
        bytes(streams.output) if len(streams.output) <= MAX_COMPARED_BYTES else None,
        memory.peak,
        _usage()[0] - before[0],
        _usage()[1] > before[1],
    )
