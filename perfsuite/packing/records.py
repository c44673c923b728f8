"""From an item's files to its record."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from perfsuite.checks import masks
from perfsuite.checks.image_decoding import TRAPS
from perfsuite.errors import PerfsuiteError
from perfsuite.packing.plan import Item
from perfsuite.readers import dicom, image_files, image_formats
from perfsuite.readers.bad_images import BadImageError, decoding
from perfsuite.results.finding import Finding
from perfsuite.workloads import codecs
from perfsuite.workloads.codecs import CODECS
from perfsuite.workloads.images import Array

ORIGINAL = "original"
ENCODINGS = (ORIGINAL, *CODECS)
MAX_METADATA_BYTES = 2**26
MAX_RECORD_BYTES = 2**30 - 2**27
_KINDS = {bytes: "bytes_list", int: "int64_list", float: "float_list"}


@dataclass(frozen=True)
class Options:
    encoding: str = "png"
    patient_details: bool = False

    @property
    def compression(self) -> str:
        return CODECS[self.encoding].compression if self.encoding in CODECS else ""


class BadItemError(Exception):
    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


@dataclass
class Loaded:
    """An item's content. `features` are all but the image and the target."""

    pixels: Array
    original: bytes | None = None
    """The file, if TensorFlow decodes it to these pixels."""
    target: Array | None = None
    features: dict[str, list[Any]] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    notes: list[Finding] = field(default_factory=list)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _scan(data: bytes, options: Options) -> Loaded:
    scan = dicom.read(data)
    if "ModalityLUTSequence" in scan.header:
        raise BadImageError(
            "unsupported", "a table rescales it, and a record holds a slope; apply it first"
        )
    with decoding(data):
        stated = scan.header.get("PhotometricInterpretation", "")
        slopes, intercepts = map(list, zip(*scan.rescaling(), strict=True))
        features: dict[str, list[Any]] = {
            "frames": [scan.frames],
            "rescale_slope": slopes,
            "rescale_intercept": intercepts,
            "photometric": [b"RGB" if scan.pixels.shape[2] > 1 else str(stated).encode()],
        }
        features |= {"dicom": [scan.details().encode()]} if options.patient_details else {}
    return Loaded(scan.pixels, features=features)


def _picture(path: str, data: bytes) -> Loaded:
    picture = image_files.header(data)
    pixels = image_files.pixels_of(picture, data)
    image_files.require_whole(data)
    with decoding(data):
        if picture.format != "MPO" and getattr(picture, "n_frames", 1) > 1:
            raise BadImageError(
                "animation", "it has several frames, and a record holds one; split it"
            )
    if (bands := getattr(picture, "tag_v2", {}).get(277, 1)) > pixels.shape[
        2
    ] and picture.mode != "CMYK":
        raise BadImageError("unsupported", f"not all of its {bands} bands can be read; split them")
    loaded = Loaded(pixels, data if image_files.is_plain(picture, data) else None)
    if image_files.orientation(picture) != 1:
        message = "it is packed as stored, without the turn that its EXIF tag asks for"
        loaded.notes.append(Finding("exif_rotation", message, path, "note"))
    if picture.mode == "CMYK":
        loaded.notes.append(Finding("cmyk", TRAPS["cmyk"], path, "note"))
    return loaded


def _target(item: Item, path: str, data: bytes, size: tuple[int, ...]) -> Array:
    findings: list[Finding] = []
    ids = masks.class_ids(path, data, findings)
    for finding in (one for one in findings if one.kind != "palette"):
        raise BadImageError(finding.kind, finding.message)
    if image_formats.by_content(data) == "PNG" and data[24] < 8 and data[25] == 0:
        ids = ids // (255 // (2 ** data[24] - 1))  # Decoders stretch such grey values to 8 bits.
    if ids.shape != size:
        raise BadItemError(masks.size_mismatch(path, ids.shape[::-1], item.image, size[::-1]))
    if ids.dtype not in (np.uint8, np.uint16) and not 0 <= ids.min() <= ids.max() < 2**16:
        raise BadImageError("stray_class", "a PNG holds ids from 0 to 65,535; renumber them")
    return ids.astype(np.uint8 if ids.dtype == np.uint8 else np.uint16, copy=False)[..., None]


def _metadata(data: bytes) -> bytes:
    if len(data) > MAX_METADATA_BYTES:
        raise BadImageError("too_large", "it is over the limit of 64 MiB; split it")
    try:
        text = data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
        json.loads(text)
        return text.encode()
    except (ValueError, RecursionError) as error:
        raise BadImageError(
            "unreadable", f"it is not JSON in UTF-8 ({str(error)[:100]}); correct it"
        ) from None


def load(item: Item, options: Options) -> Loaded:
    """Raises BadItemError."""
    path = item.image
    try:
        data = image_files.read(path)
        loaded = _scan(data, options) if image_files.is_dicom(data) else _picture(path, data)
        loaded.digests["image"] = digest(data)
        if item.mask:
            data = image_files.read(path := item.mask)
            loaded.target, loaded.digests["mask"] = (
                _target(item, path, data, loaded.pixels.shape[:2]),
                digest(data),
            )
            loaded.features["target_dtype"] = [loaded.target.dtype.name.encode()]
        if item.metadata:
            data = image_files.read(path := item.metadata)
            loaded.features["metadata"], loaded.digests["metadata"] = (
                [_metadata(data)],
                digest(data),
            )
    except BadImageError as error:
        raise BadItemError(error.at(path)) from None
    rows, width, channels = loaded.pixels.shape
    loaded.features |= {
        "height": [rows // loaded.features.get("frames", [1])[0]],
        "width": [width],
        "channel": [channels],
        "dtype": [loaded.pixels.dtype.name.encode()],
        "label": [item.label],
        "class": [item.folder.encode(errors="surrogateescape")],
        "name": [item.name.encode(errors="surrogateescape")],
    }
    return loaded


def _encoded(loaded: Loaded, encoding: str) -> bytes:
    if encoding == ORIGINAL and loaded.original:
        return loaded.original
    codec = CODECS.get(encoding, CODECS["png"])
    if codec.image_format == "raw":
        return loaded.pixels.tobytes()
    if loaded.pixels.dtype not in (np.uint8, np.uint16):
        raise PerfsuiteError(
            f"{codec.name} cannot hold {loaded.pixels.dtype} pixels; use --encoding gzip"
        )
    return codecs.encode(loaded.pixels, codec, tuned=True)


def serialise(item: Item, loaded: Loaded, options: Options) -> bytes:
    """Raises BadItemError where the encoding would lose something."""
    try:
        features = loaded.features | {"image": [_encoded(loaded, options.encoding)]}
        if loaded.target is not None:
            features["target"] = [
                codecs.encode(loaded.target, CODECS["png"], tuned=True, class_ids=True)
            ]
        if (
            sum(len(features[name][0]) for name in features.keys() & {"image", "target"})
            > MAX_RECORD_BYTES
        ):
            raise PerfsuiteError("its record would be too large to read back; split it, or use png")
    except PerfsuiteError as error:
        raise BadItemError(Finding("unfit", str(error), item.image)) from None
    example = tf.train.Example()
    for name, values in features.items():
        getattr(example.features.feature[name], _KINDS[type(values[0])]).value.extend(values)
    return bytes(example.SerializeToString(deterministic=True))
