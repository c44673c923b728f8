"""Waiting for TensorFlow's devices, and seeing which of them did the work."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any


def tensorflow() -> Any:
    """The module, if the tests have imported it."""
    return sys.modules.get("tensorflow")


def runtime_started() -> bool:
    # Listing logical devices would start the runtime, and lock the user's thread settings.
    module: Any = sys.modules.get("tensorflow.python.eager.context")
    context = module.context_safe() if module else None
    return context is not None and getattr(context, "_initialized", True)


def gpus() -> list[str]:
    """Names of the GPUs that TensorFlow's runtime is using."""
    if not runtime_started():
        return []
    return [device.name for device in tensorflow().config.list_logical_devices("GPU")]


def uses_tf32() -> bool:
    if not gpus():
        return False
    config = tensorflow().config
    return bool(config.experimental.tensor_float_32_execution_enabled()) and any(
        config.experimental.get_device_details(gpu).get("compute_capability", (0,))[0] >= 8
        for gpu in config.get_visible_devices("GPU")
    )


def waiter() -> Callable[[], object] | None:
    """The function that waits for queued work, or None where no call can leave any."""
    tf = tensorflow()
    # Outside eager mode sync_devices raises, and Session.run waits by itself.
    if not runtime_started() or not tf.executing_eagerly():
        return None
    if gpus() or not tf.config.experimental.get_synchronous_execution():
        wait: Callable[[], object] = tf.test.experimental.sync_devices
        return wait
    return None


def sync() -> None:
    if wait := waiter():
        wait()


def reset_peak() -> int | None:
    """The GPU memory in use, to which the peak is reset. None without a GPU."""
    if not (names := gpus()):
        return None
    memory = tensorflow().config.experimental
    for name in names:
        memory.reset_memory_stats(name)
    return sum(memory.get_memory_info(name)["current"] for name in names)


def peak() -> int:
    return sum(tensorflow().config.experimental.get_memory_info(name)["peak"] for name in gpus())


def host_pool(figure: str, *, reset: bool = False) -> int:
    """The `current` or `peak` bytes of CPU tensors, where oneDNN keeps them in its own pool."""
    if not runtime_started():
        return 0
    memory = tensorflow().config.experimental
    try:
        if reset:
            memory.reset_memory_stats("CPU:0")
        return int(memory.get_memory_info("CPU:0")[figure])
    except ValueError:  # No pool: the tensors come from malloc.
        return 0


def allocates_on_gpu(call: Callable[[], object]) -> bool:
    """Whether `call` takes GPU memory, which shows placement even when it returns NumPy."""
    sync()
    if (before := reset_peak()) is None:
        return False
    call()
    sync()
    return peak() > before
