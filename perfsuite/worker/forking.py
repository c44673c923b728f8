"""Whether this process can be forked safely, and forking it."""

from __future__ import annotations

import os
import random
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

from . import device


def _fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def hazard() -> str | None:
    """Why a child might hang or run differently; None if forking is safe."""
    if sys.platform != "linux":
        return "forking is safe only on Linux"
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if device.tensorflow() and Path("/dev/nvidiactl").exists() and not hidden:
        return "a GPU cannot be shared with a forked process"
    # Pools that survive a fork, such as OpenBLAS's, stop their threads when they see one.
    if (pid := _fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    for _ in range(20):
        if len(list(Path("/proc/self/task").iterdir())) == 1:
            return None
        time.sleep(0.01)
    return (
        "importing the tests starts threads (look for a tensor, model, device listing or OpenCV "
        "call at module level, and move it into a fixture)"
    )


def fork() -> int:
    """The child leads a process group, so the gate can suspend it with all that it starts."""
    sys.stdout.flush()
    sys.stderr.flush()
    seeded = random.getstate()
    pid = _fork()
    if pid == 0:
        os.setpgid(0, 0)
        random.setstate(seeded)
    return pid


def volunteer_for_oom_kill() -> None:
    """When memory runs out, the kernel should pick the test and not the gate."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
