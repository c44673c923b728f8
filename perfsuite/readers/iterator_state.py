"""The strings inside a checkpointed tf.data iterator. TensorFlow has no public reader for them."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import dataset_pb2, tensor_pb2

MAX_TENSORS = 500


def _entries(state: Any) -> Iterator[Any]:
    """The content is each entry's length as a varint, then the entries."""
    content = tensor_pb2.TensorProto.FromString(
        tf.io.serialize_tensor(state).numpy()
    ).tensor_content
    lengths, position = [], 0
    for _ in range(state.shape.num_elements()):
        length = 0
        for shift in itertools.count(0, 7):
            length |= (content[position] & 0x7F) << shift
            position += 1
            if content[position - 1] < 0x80:
                break
        lengths.append(length)
    for start, end in itertools.pairwise(itertools.accumulate(lengths, initial=position)):
        yield tensor_pb2.VariantTensorDataProto.FromString(content[start:end])


def _strings(tensor: Any) -> Iterator[bytes]:
    element = dataset_pb2.CompressedElement.FromString(tensor.variant_val[0].metadata)
    types = [tf.as_dtype(one.dtype) for one in element.component_metadata]
    if tf.string in types:
        packed = tf.io.parse_tensor(tensor.SerializeToString(), tf.variant)
        for part in tf.raw_ops.UncompressElement(
            compressed=packed, output_types=types, output_shapes=[None] * len(types)
        ):
            yield from tf.reshape(part, [-1])[:10].numpy() if part.dtype == tf.string else ()


def read(prefix: str, name: str) -> list[bytes] | None:
    """Some of the strings in an iterator's buffers; None if this variant is no iterator."""
    (state,) = tf.raw_ops.RestoreV2(
        prefix=prefix, tensor_names=[name], shape_and_slices=[""], dtypes=[tf.variant]
    )
    found: list[bytes] = []
    is_iterator = "iterator" in name.lower() or name.endswith("-state")
    # The layout is private. If it changes, the iterator is still named, without an example.
    with suppress(Exception):
        entries = [one for one in _entries(state) if one.type_name == "tensorflow::Iterator"]
        is_iterator |= bool(entries)
        for tensor in itertools.islice((t for one in entries for t in one.tensors), MAX_TENSORS):
            found += _strings(tensor)
    return found if is_iterator else None
