"""A process that outlives the gate by a moment, to end its workers and remove its folder.

A suspended worker cannot notice that the gate has gone, and SIGKILL leaves the gate no say. This
file is also the reaper's script, so its top level imports only the standard library.
"""

import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

TEARDOWN_SECONDS = 6.0
"""For fixtures to clean up. GitHub kills a cancelled job ten seconds after its first signal."""


def _uses_proc() -> bool:
    return sys.platform == "linux" and os.environ.get("PERFSUITE_PORTABLE", "0") == "0"


def _children(pid: int) -> list[int]:
    if not _uses_proc():
        import psutil

        with suppress(psutil.Error):
            return [child.pid for child in psutil.Process(pid).children()]
        return []
    with suppress(OSError):
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
        return [int(child) for text in lists for child in text.split()]
    return []


def _descendants(pid: int, spared: Collection[int]) -> list[int]:
    children = [child for child in _children(pid) if child not in spared]
    return [one for child in children for one in (child, *_descendants(child, spared))]


def _kill(pid: int, spared: Collection[int] = ()) -> None:
    """The group that `pid` leads, and what it started in sessions of their own."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
        return
    for descendant in _descendants(pid, spared):
        with suppress(OSError):
            os.kill(descendant, signal.SIGKILL)
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


class Reaper:
    def __init__(self, folder: Path) -> None:
        import psutil

        from perfsuite.gate.processes import groups

        self._watched: set[int] = set()
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(folder), Path(psutil.__file__).parents[1]],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            **groups.apart(),
        )

    def _tell(self, number: int) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):
            self._process.stdin.write(b"%d\n" % number)

    def watch(self, pid: int) -> None:
        self._watched.add(pid)
        self._tell(pid)

    def forget(self, pid: int) -> None:
        """Its number will be reused, for a process that is not ours."""
        self._watched.discard(pid)
        self._tell(-pid)

    def kill(self, pid: int) -> None:
        """With all that it started."""
        if pid in self._watched:
            _kill(pid, self._watched)
            self.forget(pid)

    def started_by(self, pid: int) -> set[int]:
        """Its descendants, other than workers."""
        return set(_descendants(pid, self._watched))

    def close(self, seconds: float = TEARDOWN_SECONDS) -> None:
        """Interrupt the workers that are left, and wait until they and the folder are gone."""
        self._watched.clear()
        self._process.communicate(b"%.3f\n" % min(seconds, TEARDOWN_SECONDS))


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        status = Path(f"/proc/{pid}/status")
        return not status.exists() or "\nState:\tZ" not in status.read_text()
    except OSError:
        return False


def _interrupt(pids: Collection[int], seconds: float) -> list[int]:
    """As Ctrl-C would, so that fixtures are torn down. Returns what the workers had started."""
    started = [one for pid in pids for one in _descendants(pid, pids)]
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, signal.SIGINT)
            os.killpg(os.getpgid(pid), signal.SIGCONT)
    deadline = time.monotonic() + seconds
    # A parent ignores the signal while it waits for its child, so it needs another.
    while (running := list(filter(_is_running, pids))) and time.monotonic() < deadline:
        time.sleep(0.05)
        for pid in (pid for pid in running if not set(_children(pid)) & set(running)):
            with suppress(OSError):
                os.kill(pid, signal.SIGINT)
    return started


def _remove(folder: str) -> None:
    for _ in range(5):
        shutil.rmtree(folder, ignore_errors=True)
        if not Path(folder).exists():
            return
        for parent, folders, files in os.walk(folder):
            for path in (Path(parent, name) for name in folders + files):
                if not path.is_symlink():
                    with suppress(OSError):
                        path.chmod(stat.S_IRWXU)
        time.sleep(0.02)


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.path.append(sys.argv[2])  # For psutil.
    watched: set[int] = set()
    seconds = TEARDOWN_SECONDS
    for line in sys.stdin:
        if "." in line:
            seconds = float(line)
        else:
            watched = (watched | {int(line)}) - {-abs(int(line)), -int(line)}
    left = _interrupt(watched, seconds) if sys.platform != "win32" else []
    for group in watched:
        _kill(group)
    for process in filter(_is_running, left):
        with suppress(OSError):
            os.kill(process, signal.SIGKILL)
    sys.setrecursionlimit(10_000)  # Removing recurses into each folder that a test has made.
    _remove(sys.argv[1])
    # The short way to the folder, which `temporary_folder.make` adds.
    if (link := Path("/tmp", Path(sys.argv[1]).name)).is_symlink():
        link.unlink()
