"""Waiting for devices, and seeing which did the work, in whichever frameworks are in use."""

from __future__ import annotations

import threading
from collections.abc import Callable

from . import frameworks, polling

_was_used = threading.Event()
"""It outlasts a reset of the peak."""


def runtime_started() -> bool:
    return any(framework.started() for framework in frameworks.loaded())


def finds_gpu() -> bool:
    return any(framework.finds_gpu() for framework in frameworks.ALL)


def gpus() -> list[str]:
    return [name for framework in frameworks.loaded() for name in framework.gpus()]


def uses_tf32() -> bool:
    return any(framework.rounds_to_half_precision() for framework in frameworks.loaded())


def waiter() -> Callable[[], object] | None:
    """The function that waits for queued work, or None where no call can leave any."""
    waits = [wait for framework in frameworks.loaded() if (wait := framework.waiter())]
    return (lambda: [wait() for wait in waits]) if waits else None


def sync() -> None:
    if wait := waiter():
        wait()


def reset_peak() -> int | None:
    """The GPU memory in use, to which the peak is reset. None without a GPU."""
    if not gpus():
        return None
    has_used_a_gpu()
    return sum(one.device_memory("current", reset=True) for one in frameworks.loaded())


def in_use() -> int:
    return sum(framework.device_memory("current") for framework in frameworks.loaded())


def has_used_a_gpu() -> bool:
    """TensorFlow and JAX list every GPU that they see, so only an allocation shows its use."""
    if not _was_used.is_set() and gpus() and peak():
        _was_used.set()
    return _was_used.is_set()


def peak() -> int:
    return sum(framework.device_memory("peak") for framework in frameworks.loaded())


def host_pool(figure: str, *, reset: bool = False) -> int:
    return sum(framework.host_pool(figure, reset=reset) for framework in frameworks.loaded())


def _allocations() -> int:
    return sum(framework.allocations() for framework in frameworks.loaded())


def allocates_on_gpu(call: Callable[[], object]) -> bool:
    """Whether `call` takes GPU memory, which shows placement even when it returns NumPy."""
    sync()
    if (before := reset_peak()) is None:
        return False
    try:
        allocations = _allocations()
        call()
        sync()
        return peak() > before or _allocations() > allocations
    finally:
        polling.stop_all()
