"""The memory that a program's steady work holds on its GPUs.

The frameworks' own peak includes the workspaces of autotuning, which can take gigabytes. It is not
reset either, since the program may read it. So what is in use is polled.
"""

from __future__ import annotations

import _thread
import atexit
import threading
from collections.abc import Sequence
from contextlib import suppress
from time import sleep

from ..runtime import device, frameworks
from .imports import ImportMeter

INTERVAL, IDLE_INTERVAL, WINDOWS = 0.005, 0.1, 5
SCRATCH_BYTES = 100_000
"""TensorFlow keeps about a kilobyte on a GPU that holds nothing else."""


def steady(levels: Sequence[tuple[float, int]]) -> float:
    """The highest level that comes back in most of the later work, or stays for most of it.

    Each level comes with the number of polls in a row that saw it. The later work begins at the
    middle rise, since neither waiting nor releasing memory is work.
    """
    if not levels:
        return 0.0
    rises = [n for n in range(len(levels)) if n == 0 or levels[n][0] > levels[n - 1][0]]
    later = levels[rises[len(rises) // 2] :]
    count = min(WINDOWS, len(later))
    windows = (later[n * len(later) // count : (n + 1) * len(later) // count] for n in range(count))
    comes_back = sorted(max(window)[0] for window in windows)[(count - 1) // 2]
    half = sum(polls for _, polls in later) / 2
    return max([comes_back, *(level for level, polls in later if polls > half)])


class DeviceMemory:
    def __init__(self, meter: ImportMeter) -> None:
        self._levels: list[tuple[float, int]] = []
        self._was_used = self._has_ended = self._is_polling = False
        self._reading = threading.RLock()
        for framework in frameworks.ALL:
            meter.waiting.setdefault(framework.module, []).append(self._begin)

    def _begin(self, module: object) -> None:
        # This runs before the framework's own exit handlers, in which JAX clears its devices.
        atexit.register(self.result)
        if not self._is_polling:
            self._is_polling = True
            _thread.start_new_thread(self._poll, ())

    def _read(self) -> None:
        with suppress(Exception):  # A framework is still being imported.
            self._was_used = self._was_used or device.has_used_a_gpu()
            if self._was_used and (level := device.in_use()) > SCRATCH_BYTES:
                has_stayed = self._levels and self._levels[-1][0] == level
                self._levels.append((level, self._levels.pop()[1] + 1 if has_stayed else 1))

    def _poll(self) -> None:
        while not self._has_ended:
            sleep(INTERVAL if self._was_used else IDLE_INTERVAL)
            with self._reading:
                if not self._has_ended:
                    self._read()

    def result(self) -> float | None:
        """It is None if nothing was ever allocated on a GPU."""
        # A forked child has no polling thread, which may have held the lock.
        if not self._has_ended and self._reading.acquire(timeout=1):
            self._read()
            self._reading.release()
        self._has_ended = True
        return steady(self._levels) if self._was_used else None
