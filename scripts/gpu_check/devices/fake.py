"""TensorFlow on the processor, made to list a GPU whose kernels only queue their time."""

import functools
import os
import time
import weakref
from types import SimpleNamespace

import numpy as np
import tensorflow as tf

GPU, KERNEL_SECONDS = SimpleNamespace(name="/device:GPU:0"), 0.001
_memory, _queue = {"current": 0, "peak": 0}, SimpleNamespace(ends=0.0)


def _take(size):
    _memory["current"] += size
    _memory["peak"] = max(_memory.values())


def _array(size):
    _take(size)
    weakref.finalize(array := np.ones((1, 1)), _take, -size)
    return array


@functools.cache
def _take_scratch():
    """TensorFlow does so for its first op on a GPU, which may be a wait."""
    _take(1280)


def _wait():
    _take_scratch()
    time.sleep(max(0.0, _queue.ends - time.monotonic()))


def gpus():
    return [GPU]


def launch(count):
    _queue.ends = max(_queue.ends, time.monotonic()) + count * KERNEL_SECONDS
    return _array(10**6)


def allocate(megabytes):
    return _array(megabytes * 10**6)


def read(array):
    _wait()
    return float(array[0, 0])


def _replace(owner, name, for_the_gpu):
    """Keras asks for physical devices, so it still computes on the processor."""
    usual = getattr(owner, name)
    setattr(owner, name, lambda *args: for_the_gpu() if "GPU" in str(args) else usual(*args))


tf.constant(0)
_replace(tf.config, "list_logical_devices", lambda: [GPU])
_replace(tf.config, "get_visible_devices", lambda: [GPU])
_replace(tf.config.experimental, "get_device_details", lambda: {"device_name": "Fake"})
_replace(tf.config.experimental, "get_memory_info", _memory.copy)
_replace(
    tf.config.experimental, "reset_memory_stats", lambda: _memory.update(peak=_memory["current"])
)
tf.test.experimental.sync_devices = int if "FAKE_DEVICE_NEVER_WAITS" in os.environ else _wait
