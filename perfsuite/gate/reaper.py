"""A process that outlives the gate by a moment, to kill its workers and remove its folder.

A suspended worker cannot notice that the gate has gone, and SIGKILL leaves the gate no say. This
file is also the reaper's script, so it imports only the standard library.
"""

import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def kill_group(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


class Reaper:
    def __init__(self, folder: Path) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def _tell(self, number: int) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.write(b"%d\n" % number)

    def watch(self, pid: int) -> None:
        self._tell(pid)

    def kill(self, pid: int) -> None:
        """Kill the process group that `pid` leads, and forget it: the number will be reused."""
        kill_group(pid)
        self._tell(-pid)

    def close(self) -> None:
        self._process.communicate()


def _remove(folder: str) -> None:
    for _ in range(5):
        shutil.rmtree(folder, ignore_errors=True)
        if not Path(folder).exists():
            return
        time.sleep(0.2)
        for parent, folders, files in os.walk(folder):
            for path in (Path(parent, name) for name in folders + files):
                if not path.is_symlink():
                    with suppress(OSError):
                        path.chmod(stat.S_IRWXU)


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    groups: set[int] = set()
    for line in sys.stdin:
        groups = (groups | {int(line)}) - {-abs(int(line)), -int(line)}
    for group in groups:
        kill_group(group)
    _remove(sys.argv[1])
