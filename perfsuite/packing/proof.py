"""Reading a record back with TensorFlow's decoders, against its source files read anew."""

import math

import numpy as np
import tensorflow as tf

from perfsuite.checks.pixels import psnr
from perfsuite.packing import records
from perfsuite.packing.plan import Item
from perfsuite.packing.records import Loaded, Options
from perfsuite.readers.examples import Record
from perfsuite.workloads import codecs
from perfsuite.workloads.codecs import CODECS
from perfsuite.workloads.images import Array


class MismatchError(Exception):
    pass


def _decoded(data: bytes, encoding: str, like: Array) -> Array:
    codec = (
        CODECS["jpeg" if data.startswith(b"\xff\xd8") else "png"]
        if encoding == records.ORIGINAL
        else CODECS[encoding]
    )
    try:
        return np.asarray(codecs.decode_with_tensorflow(data, codec, like.shape, like.dtype))
    except tf.errors.OpError as error:
        raise MismatchError(f"TensorFlow cannot decode it ({error.message[-120:]})") from None


def _require_same_image(data: bytes, source: Loaded, encoding: str) -> float:
    pixels = _decoded(data, encoding, source.pixels)
    if pixels.shape != source.pixels.shape:
        raise MismatchError(f"its shape came back as {pixels.shape}, not {source.pixels.shape}")
    if encoding == "jpeg":
        return psnr(source.pixels, pixels)
    # JPEG decoders differ by a few levels, so there the bytes are the proof.
    is_same_jpeg = data == source.original and data.startswith(b"\xff\xd8")
    if not is_same_jpeg and not np.array_equal(
        pixels.view(np.uint8), np.ascontiguousarray(source.pixels).view(np.uint8)
    ):
        raise MismatchError("its pixels came back changed")
    return math.inf


def prove(item: Item, data: bytes, options: Options) -> float:
    """Raises MismatchError. Returns the PSNR, which is infinite unless the encoding is lossy."""
    record, source = Record.parse(data), records.load(item, options)
    for name, values in source.features.items():
        wanted = np.array(values, np.float32).tolist() if isinstance(values[0], float) else values
        if list(record.values.get(name, ())) != wanted:
            raise MismatchError(f"its {name!r} came back changed")
    if source.target is not None and not np.array_equal(
        _decoded(record.one("target"), "png", source.target), source.target
    ):
        raise MismatchError("its mask came back changed")
    return _require_same_image(record.one("image"), source, options.encoding)
