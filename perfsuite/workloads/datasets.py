"""Looking into a user's tf.data pipeline. Its stages are private to TensorFlow, so only here."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from perfsuite.errors import PerfsuiteError

MAX_RECORDS = 1_000_000
UNREADABLE = tf.errors.OpError

Key = Callable[[Any], Any]


def _inputs(stage: Any) -> list[Any]:
    return list(stage._inputs()) if isinstance(stage, tf.data.Dataset) else []


def stages(dataset: Any) -> list[Any]:
    """From the source to `dataset`. A stage that joins several pipelines counts as the source."""
    found = [dataset]
    while len(inputs := _inputs(found[-1])) == 1:
        found.append(inputs[0])
    return found[::-1]


def name_of(stage: Any) -> str:
    return type(stage).__name__.strip("_").removesuffix("V2").removesuffix("Dataset")


def function_of(stage: Any) -> str:
    wrapper = getattr(stage, "_map_func", None) or getattr(stage, "_predicate", None)
    return str(getattr(getattr(wrapper, "_func", None), "__name__", ""))


def batch_size_of(stage: Any) -> int | None:
    size = getattr(stage, "_batch_size", None)
    return int(size) if size is not None and "Batch" in name_of(stage) else None


def is_batched(dataset: Any) -> bool:
    for stage in reversed(stages(dataset)):
        if "batch" in name_of(stage).lower():
            return name_of(stage) != "Unbatch"
    joined = _inputs(stages(dataset)[0])
    return bool(joined) and all(map(is_batched, joined))


def has_global_seed() -> bool:
    from tensorflow.python.eager import context

    return context.global_seed() is not None


def _plain(value: Any) -> Any:
    return (
        np.array(value.to_list(), object)
        if isinstance(value, tf.RaggedTensor)
        else np.asarray(value)
    )


def _records(dataset: Any, *, batched: bool) -> Iterator[Any]:
    for element in dataset:
        if not batched and not isinstance(dataset, tf.data.Dataset):
            yield element
            continue
        leaves = [_plain(one) for one in tf.nest.flatten(element)]
        for parts in zip(*leaves, strict=True) if batched else [[one[()] for one in leaves]]:
            yield tf.nest.pack_sequence_as(element, list(parts))


def records(dataset: Any, *, batched: bool | None = None) -> Iterator[Any]:
    """One epoch's records, as NumPy values. Batches are taken apart."""
    endless = "the dataset has no end, or over a million records; pass one epoch, or use take()"
    if (
        isinstance(dataset, tf.data.Dataset)
        and dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    ):
        raise PerfsuiteError(endless)
    found = _records(dataset, batched=is_batched(dataset) if batched is None else batched)
    yield from itertools.islice(found, MAX_RECORDS)
    for _ in found:
        raise PerfsuiteError(endless)


def identity(value: Any) -> Any:
    """Hashable and equal across containers; readable for a number or a name."""
    if isinstance(value, dict):
        return tuple(identity(value[key]) for key in sorted(value))
    if isinstance(value, tuple):
        return tuple(map(identity, value))
    if isinstance(value, bytes | str):
        data = value.encode() if isinstance(value, str) else bytes(value)
        return os.fsdecode(data) if len(data) < 300 else hashlib.sha256(data).hexdigest()[:20]
    array = np.asarray(value)
    if not array.ndim:
        item = array.item()
        return identity(item) if isinstance(item, bytes | str) else item
    if array.dtype.kind in "OSU":
        return tuple(map(identity, array.tolist()))
    return f"array {hashlib.sha256(array.astype(np.float64).tobytes()).hexdigest()[:20]}"


def first_part(record: Any) -> Any:
    """The image of an (image, label) pair."""
    return record[0] if isinstance(record, tuple) else record
