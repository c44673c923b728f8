"""From an item's files to its record."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from perfsuite.checks import masks
from perfsuite.checks.image_decoding import TRAPS
from perfsuite.errors import PerfsuiteError
from perfsuite.formats import codecs, schema
from perfsuite.formats.arrays import Array
from perfsuite.formats.codecs import CODECS
from perfsuite.formats.schema import ORIGINAL, Features
from perfsuite.packing import mask_ids, metadata
from perfsuite.packing.items import Item
from perfsuite.readers import dicom, image_files, pictures
from perfsuite.readers.bad_images import BadImageError, decoding, require_size
from perfsuite.results.finding import Finding

ENCODINGS = (ORIGINAL, *CODECS)
DRAWN_ON = ("upright", "stored")
MAX_RECORD_BYTES = 2**30 - 2**27


@dataclass(frozen=True)
class Options:
    encoding: str = ORIGINAL
    patient_details: bool = False
    drawn_on: str | None = None
    """Whether masks and targets without a turn of their own fit the `upright` or `stored` image."""
    ids: mask_ids.Ids = mask_ids.Ids()  # noqa: RUF009

    @property
    def compression(self) -> str:
        return CODECS[self.encoding].compression if self.encoding in CODECS else ""

    @property
    def target_encoding(self) -> str:
        """A target is the truth, so it is never made lossy."""
        return ORIGINAL if self.encoding == "jpeg" else self.encoding


class BadItemError(Exception):
    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


@dataclass
class Content:
    """An image, a target or a mask. Frames lie one below another."""

    pixels: Array
    encoding: str
    original: bytes | None = None
    """The file, if TensorFlow decodes it to these pixels."""
    frames: int = 0
    turn: int = 1


@dataclass
class Loaded:
    contents: dict[str, Content] = field(default_factory=dict)
    """By feature."""
    features: Features = field(default_factory=dict)
    """All the others."""
    digests: dict[str, list[str]] = field(default_factory=dict)
    notes: list[Finding] = field(default_factory=list)


def digest(of_files: Sequence[str]) -> str:
    """From the SHA-256 of each file in one role."""
    whole = hashlib.sha256("".join(of_files).encode()).hexdigest() if of_files[1:] else of_files[0]
    return whole[:32]


class _Loader:
    def __init__(self, item: Item, options: Options) -> None:
        self._item, self._options, self.loaded = item, options, Loaded()

    @contextmanager
    def _file(self, path: str, role: str) -> Iterator[bytes]:
        try:
            data = image_files.read(path)
            self.loaded.digests.setdefault(role, []).append(hashlib.sha256(data).hexdigest())
            yield data
        except BadImageError as error:
            raise BadItemError(error.at(path)) from None

    def _scan(self, data: bytes, role: str) -> tuple[Array, int]:
        scan, features, prefix = dicom.read(data), self.loaded.features, schema.prefix(role)
        if "ModalityLUTSequence" in scan.header:
            raise BadImageError(
                "unsupported", "a table rescales it, and a record holds a slope; apply it first"
            )
        with decoding(data):
            is_named = str(scan.header.get("BurnedInAnnotation", "")).strip().upper() == "YES"
            if is_named and not self._options.patient_details:
                message = (
                    "its header says that its pixels show who the patient is; remove that text, "
                    "or add --patient-details"
                )
                raise BadImageError("patient_details", message)
            for name, values in zip(
                ("slope", "intercept"), zip(*scan.rescaling(), strict=True), strict=True
            ):
                features.setdefault(f"{prefix}rescale_{name}", []).extend(values)
            if role == "image" and "spacing" not in features:
                between, *within = scan.spacing()
                features["spacing"] = [self._item.gap or between, *within]
                features["photometric"] = [b"RGB" if scan.pixels.shape[2] > 1 else b"MONOCHROME2"]
                features |= (
                    {"dicom": [scan.details().encode()]} if self._options.patient_details else {}
                )
            return scan.as_shown(), scan.frames

    def _content(self, paths: Sequence[str], role: str, encoding: str) -> Content:
        """A volume is filled slice by slice, so that it is in memory only once."""
        whole, frames, turn = np.empty(0), 0, 1
        for number, path in enumerate(paths):
            with self._file(path, role) as data:
                if image_files.is_dicom(data):
                    pixels, count = self._scan(data, role)
                    frames += count
                else:
                    picture = pictures.read(data)
                    self.loaded.notes += [
                        Finding("cmyk", TRAPS["cmyk"], path, "note")
                    ] * picture.is_cmyk
                    pixels, turn = picture.pixels, picture.turn
                if not paths[1:]:
                    return Content(
                        pixels, encoding, None if frames else picture.original, frames, turn
                    )
                if not number:
                    require_size(len(paths) * pixels.size, dicom.MAX_VOXELS)
                    whole = np.empty((len(paths), *pixels.shape), pixels.dtype)
                if (pixels.shape, pixels.dtype) != (whole.shape[1:], whole.dtype) or not frames:
                    raise BadImageError(
                        "uneven_series", "it is unlike its volume's other slices; add --slices"
                    )
                whole[number] = pixels
        return Content(whole.reshape(-1, *whole.shape[2:]), encoding, None, frames)

    def add_image(self) -> Content:
        return self._add("image", self._content(self._item.images, "image", self._options.encoding))

    def _add(self, role: str, content: Content) -> Content:
        self.loaded.contents[role] = content
        self.loaded.features |= schema.describing(content.pixels, role, content.frames or 1)
        self.loaded.features |= (
            {schema.prefix(role) + "frames": [content.frames]} if content.frames else {}
        )
        return content

    def _aligned(self, pixels: Array, size: tuple[int, ...], turn: int) -> Array:
        """For a file without a turn of its own, beside an image of `size` that has been turned."""
        if turn == 1 or np.array_equal(pixels, turned := image_files.turned(pixels, turn)):
            return pixels
        if turn > 4 and size[0] != size[1] and pixels.shape[0] != pixels.shape[1]:
            return pixels if (pixels.shape[0] > pixels.shape[1]) == (size[0] > size[1]) else turned
        if not self._options.drawn_on:
            raise BadImageError(
                "exif_rotation",
                (
                    "its image is turned by a tag, and it fits both ways; say which it was made "
                    "for, with --drawn-on upright or --drawn-on stored"
                ),
            )
        return turned if self._options.drawn_on == "stored" else pixels

    def add_target(self, image: Content) -> None:
        paths, options = self._item.targets, self._options
        target = self._content(paths, "target", options.target_encoding)
        try:
            pixels = self._aligned(
                target.pixels, image.pixels.shape, image.turn if target.turn == 1 else 1
            )
        except BadImageError as error:
            raise BadItemError(error.at(paths[0])) from None
        self._add(
            "target",
            target if pixels is target.pixels else replace(target, pixels=pixels, original=None),
        )

    def _mask(self, paths: Sequence[str], image: str, size: tuple[int, int], turn: int) -> Array:
        merged = None
        for path in paths:
            with self._file(path, "mask") as data:
                ids = self._options.ids.of(stored := mask_ids.read(path, data))
                ids = self._aligned(ids, size, turn) if stored.turn == 1 else ids
                if ids.shape != size:
                    raise BadItemError(
                        masks.size_mismatch(path, ids.shape[::-1], image, size[::-1])
                    )
                if merged is not None and ((merged != ids) & (merged > 0) & (ids > 0)).any():
                    raise BadImageError(
                        "stray_class", f"it overlaps {paths[0]} with another class; merge them"
                    )
                merged = ids if merged is None else np.maximum(merged, ids)
        return np.asarray(merged)

    def add_masks(self, image: Content) -> None:
        item, (rows, width, _) = self._item, image.pixels.shape
        size, pairs = (rows // len(item.images), width), zip(item.masks, item.images, strict=True)
        ids = np.concatenate([self._mask(paths, path, size, image.turn) for paths, path in pairs])
        self.loaded.contents["target"] = Content(ids[..., None], "png")
        self.loaded.features["target_dtype"] = [ids.dtype.name.encode()]

    def add_metadata(self, path: str, *, is_dicom: bool) -> None:
        with self._file(path, "metadata") as data:
            allowed = self._options.patient_details
            self.loaded.features |= metadata.features(
                data, patient_details=allowed, is_dicom=is_dicom
            )


def load(item: Item, options: Options) -> Loaded:
    """Raises BadItemError."""
    loader = _Loader(item, options)
    image = loader.add_image()
    if item.masks:
        loader.add_masks(image)
    if item.targets:
        loader.add_target(image)
    if item.metadata:
        loader.add_metadata(item.metadata, is_dicom=bool(image.frames))
    loader.loaded.features |= {
        "label": [item.label],
        "class": [item.class_name.encode(errors="surrogateescape")],
        "name": [item.name.encode(errors="surrogateescape")],
    }
    return loader.loaded


def _encoded(content: Content) -> bytes:
    if content.encoding == ORIGINAL and content.original:
        return content.original
    codec = CODECS.get(content.encoding, CODECS["png"])
    if codec.image_format == "raw":
        return content.pixels.tobytes()
    if content.pixels.dtype not in (np.uint8, np.uint16):
        raise PerfsuiteError(
            f"{codec.name} cannot hold {content.pixels.dtype} pixels; use --encoding gzip"
        )
    return codecs.encode(content.pixels, codec, tuned=True)


def serialise(item: Item, loaded: Loaded) -> bytes:
    """Raises BadItemError where the encoding would lose something."""
    try:
        encoded = {name: [_encoded(content)] for name, content in loaded.contents.items()}
        if sum(len(data) for (data,) in encoded.values()) > MAX_RECORD_BYTES:
            raise PerfsuiteError("its record would be too large to read back; split it, or use png")
    except PerfsuiteError as error:
        raise BadItemError(Finding("unfit", str(error), item.images[0])) from None
    return schema.serialise(loaded.features | encoded)
