"""Faults of known size, wrapped around a workload as planted.json says."""

import ctypes
import itertools
import json
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tensorflow as tf
import work

NAMES = (
    *("conv_eager", "conv_xla", "scipy_fft", "png_encode"),
    *("jpeg_pipeline", "gzip_read", "keras_predict", "keras_function"),
)
PLANTED = json.loads(Path(__file__).with_name("planted.json").read_text())


def _slowed(call, share, every=1):
    count = itertools.count(1)

    def slowed():
        start = time.perf_counter()
        result = call()
        if next(count) % every == 0:
            end = start + (time.perf_counter() - start) * (1 + share)
            while time.perf_counter() < end:
                pass
        return result

    return slowed


def _spin(stop):
    while not stop.is_set():
        sum(range(1000))


def _holding(call, megabytes):
    def holding():
        scratch = np.ones(megabytes * 10**6, np.uint8)
        return call() if scratch[-1] else None

    return holding


def _leaking(call):
    malloc = ctypes.CDLL(None).malloc
    malloc.restype = ctypes.c_void_p

    def leaking():
        ctypes.memset(malloc(20_000), 1, 20_000)
        return call()

    return leaking


def _tracing(call):
    def tracing():
        tf.function(lambda: None, autograph=False).get_concrete_function()
        return call()

    return tracing


WRAPPERS = {
    "memory_before": lambda call: _holding(call, 80),
    "memory": lambda call: _holding(call, 100),
    "leak": _leaking,
    "trace": _tracing,
    "slow_5": lambda call: _slowed(call, 0.05),
    "slow_10": lambda call: _slowed(call, 0.10),
    "slow_25": lambda call: _slowed(call, 0.25),
    "stall": lambda call: _slowed(call, 9, every=20),
}


@contextmanager
def workload(name, folder):
    call, fault, stop = getattr(work, name)(folder), PLANTED.get(name), threading.Event()
    for _ in range(2 if fault == "threads" else 0):
        threading.Thread(target=_spin, args=[stop], daemon=True).start()
    try:
        yield WRAPPERS[fault](call) if fault in WRAPPERS else call
    finally:
        stop.set()
