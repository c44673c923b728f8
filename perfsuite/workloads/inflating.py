"""Batches from compressed shards. Each shard's thread inflates its records into their places."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from perfsuite.workloads import framing
from perfsuite.workloads.images import Array

Arrays = tuple[Array, ...]
ALIGNMENT = 64
"""TensorFlow takes an array that starts at such an address without copying it."""


def _room_for(count: int, like: Array) -> Array:
    size = count * math.prod(like.shape) * like.itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size].view(like.dtype).reshape(count, *like.shape)


class _Batch:
    def __init__(self, size: int) -> None:
        self.size, self._lock = size, threading.Lock()
        self.arrays: Arrays = ()
        self.parts: list[Future[bool]] = []

    def fill(self, places: range, items: Iterator[Arrays]) -> bool:
        """Whether there were items enough."""
        for place in places:
            if (item := next(items, None)) is None:
                return False
            with self._lock:
                self.arrays = self.arrays or tuple(_room_for(self.size, one) for one in item)
            for whole, one in zip(self.arrays, item, strict=True):
                if one.shape != whole.shape[1:]:
                    raise ValueError(f"shapes {one.shape} and {whole.shape[1:]} are in one batch")
                whole[place] = one
        return True


def batches(
    paths: Sequence[Path],
    compression: str,
    count: int,
    size: int,
    unpack: Callable[[bytes], Arrays],
) -> Iterator[Arrays]:
    """Record `i` is in shard `i % len(paths)`. Unless there are `count`, batches are missing."""
    with ExitStack() as stack:
        shards = [stack.enter_context(closing(framing.read(one, compression))) for one in paths]
        threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in paths]
        pending: deque[_Batch] = deque()
        for start in range(0, count, size):
            pending.append(batch := _Batch(min(size, count - start)))
            for first in range(min(batch.size, len(paths))):
                shard, places = (start + first) % len(paths), range(first, batch.size, len(paths))
                items = map(unpack, shards[shard])
                batch.parts.append(threads[shard].submit(batch.fill, places, items))
            ahead = 1 if start + size < count else 0
            while len(pending) > ahead:
                batch = pending.popleft()
                if not all(part.result() for part in batch.parts):
                    return
                if not pending and any(next(one, None) is not None for one in shards):
                    return
                yield batch.arrays
