"""A DICOM file's pixels, and what is needed to interpret them."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from perfsuite.formats.arrays import Array
from perfsuite.readers import storage
from perfsuite.readers.bad_images import CUT_SHORT, BadImageError, decoding, require_size

MAX_VOXELS = 2**29
SHIFT = 2**15
"""What is added to signed 16-bit values, since image codecs hold unsigned ones."""
_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


@dataclass(frozen=True)
class Scan:
    pixels: Array
    """Its frames, one below another."""
    frames: int
    shift: int
    header: Any

    def _by_frame(self, sequence: str) -> list[Any]:
        """What holds each frame's elements of one functional group."""
        header = self.header
        shared: Any = [*header.get("SharedFunctionalGroupsSequence", ()), {}][0]
        own: list[Any] = [*header.get("PerFrameFunctionalGroupsSequence", ()), *[{}] * self.frames]
        return [
            [*groups.get(sequence, ()), *shared.get(sequence, ()), header][0]
            for groups in own[: self.frames]
        ]

    def as_shown(self) -> Array:
        """MONOCHROME1 stores white as its lowest value, and is inverted within its range."""
        if self.header.get("PhotometricInterpretation") != "MONOCHROME1":
            return self.pixels
        if self.pixels.dtype.kind == "f":
            return -self.pixels
        is_signed = self.shift or self.pixels.dtype.kind == "i"
        return (
            ~self.pixels
            if is_signed
            else np.asarray(2**self.header.BitsStored - 1 - self.pixels, self.pixels.dtype)
        )

    def spacing(self) -> list[float]:
        """In millimetres, between frames, rows and columns. What is not stated is 0."""
        item = self._by_frame("PixelMeasuresSequence")[0]
        within = item.get("PixelSpacing") or self.header.get("ImagerPixelSpacing") or (0, 0)
        between = item.get("SpacingBetweenSlices") or item.get("SliceThickness") or 0
        return [abs(float(value)) for value in (between, within[0], within[1])]

    def rescaling(self) -> list[tuple[float, float]]:
        """For each frame, the slope and intercept that turn `pixels` into real values."""
        header, found = self.header, []
        for item in self._by_frame("PixelValueTransformationSequence"):
            slope = float(item.get("RescaleSlope") or header.get("DoseGridScaling") or 1)
            found.append((slope, float(item.get("RescaleIntercept") or 0) - slope * self.shift))
        return found

    def details(self) -> str:
        """Every element but the pixels, in DICOM's JSON form."""
        for name in (name for name in _PIXELS if name in self.header):
            delattr(self.header, name)
        return str(self.header.to_json(suppress_invalid_tags=True))


@dataclass(frozen=True, slots=True)
class Slice:
    series: str
    plane: tuple[float, ...]
    """Its size and its orientation."""
    depth: float
    """Along its normal, in millimetres."""
    is_placed: bool
    """With False, a scanner's slice has lost its position, and `depth` is its number."""


def slice_of(path: str) -> Slice | None:
    """None unless it is one frame with a place in a series. A fault is named when it is read."""
    try:
        import pydicom

        with storage.reading(path) as file:
            header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        axes = np.array(header.get("ImageOrientationPatient") or (1, 0, 0, 0, 1, 0), float)
        if position := header.get("ImagePositionPatient"):
            depth = float(np.cross(axes[:3], axes[3:]) @ np.array(position, float))
        elif "SliceLocation" in header:
            depth = float(header.SliceLocation)
        elif header.SOPClassUID in (pydicom.uid.CTImageStorage, pydicom.uid.MRImageStorage):
            depth = float(header.InstanceNumber)
        else:
            return None
        if int(header.get("NumberOfFrames") or 1) > 1:
            return None
        return Slice(
            str(header.SeriesInstanceUID),
            (header.Rows, header.Columns, *axes.tolist()),
            depth,
            bool(position) or "SliceLocation" in header,
        )
    except Exception:
        return None


def _decoded(header: Any) -> Array:
    from pydicom.pixels.decoders.base import get_decoder
    from pydicom.pixels.processing import apply_color_lut

    syntax = header.file_meta.TransferSyntaxUID
    try:
        is_readable = get_decoder(syntax).is_available
    except NotImplementedError:
        is_readable = False
    if not is_readable:
        remedy = "install perfsuite's `dicom` extra, or pylibjpeg with its plugins"
        raise BadImageError("unsupported", f"no decoder here reads {syntax.name}; {remedy}")
    pixels = header.pixel_array
    if header.get("PhotometricInterpretation") == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, header)
    return np.asarray(pixels)


def read(data: bytes, most: int = MAX_VOXELS) -> Scan:
    try:
        import pydicom
    except ImportError:
        raise BadImageError(
            "unsupported", "DICOM needs pydicom; install perfsuite's `dicom` extra"
        ) from None
    with decoding(data):
        header = pydicom.dcmread(io.BytesIO(data), force=True)
        kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
        if "Rows" not in header and "Image Storage" not in getattr(kind, "name", ""):
            raise BadImageError("no_pixels", "this DICOM file holds no image")
        if not any(name in header for name in _PIXELS):
            raise BadImageError("truncated", CUT_SHORT)
        frames = int(header.get("NumberOfFrames") or 1)
        require_size(header.Rows * header.Columns * frames, most)
        if "TransferSyntaxUID" not in header.file_meta:
            header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        pixels = _decoded(header).reshape(frames * header.Rows, header.Columns, -1)
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    if pixels.dtype == np.int16:
        return Scan(pixels.view(np.uint16) ^ np.uint16(SHIFT), frames, SHIFT, header)
    return Scan(pixels, frames, 0, header)
