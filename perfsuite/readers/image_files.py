"""Opening a user's image, within limits. Every failure is a `BadImageError`."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from perfsuite.files import MIB
from perfsuite.readers import image_formats
from perfsuite.results.finding import Finding
from perfsuite.workloads import codecs
from perfsuite.workloads.images import MAX_PIXELS, Array

MAX_BYTES = 1024 * MIB
CUT_SHORT = "it is cut short; copy or download it again"

# Every image is held to MAX_PIXELS before it is decoded.
Image.MAX_IMAGE_PIXELS = None


class BadImageError(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind

    def at(self, path: str) -> Finding:
        severity: Any = "note" if self.kind == "no_pixels" else "fault"
        return Finding(self.kind, str(self), path, severity)


def _is_cut_short(data: bytes, error: Exception) -> bool:
    endings = {"JPEG": b"\xff\xd9", "PNG": b"IEND", "GIF": b"\0;"}
    kind = image_formats.by_content(data) or ""
    if kind == "WEBP":
        return int.from_bytes(data[4:8], "little") + 8 > len(data)
    if kind in endings and endings[kind] not in data[-16:]:
        return True
    return any(words in str(error).lower() for words in ("truncated", "less than expected"))


@contextmanager
def decoding(data: bytes) -> Iterator[None]:
    """Decoders raise every kind of exception on damaged data."""
    try:
        yield
    except BadImageError:
        raise
    except Exception as error:
        if _is_cut_short(data, error):
            raise BadImageError("truncated", CUT_SHORT) from None
        why = " ".join(str(error).partition(" <_io")[0].split())[:160]
        raise BadImageError("unreadable", f"{why}; replace or remove it") from None


def read(path: str) -> bytes:
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise BadImageError("too_large", "it is over the limit of 1 GiB; split or remove it")
        data = Path(path).read_bytes()
    except OSError as error:
        raise BadImageError("unreadable", f"{error.strerror}; check the file") from None
    if not data:
        raise BadImageError("unreadable", "it is empty; replace or remove it")
    return data


def require_size(pixels: int, most: int = MAX_PIXELS) -> None:
    if pixels > most:
        message = f"it has {pixels:,} pixels, over the limit of {most:,}; shrink or tile it"
        raise BadImageError("too_large", message)


def header(data: bytes, most: int = MAX_PIXELS) -> Image.Image:
    """Not yet decoded. Only picture formats are tried: Pillow would hand EPS to Ghostscript."""
    if (kind := image_formats.by_content(data)) in (None, "HEIC", "DICOM"):
        what = f"no decoder here reads {kind}" if kind else "its content is no image"
        raise BadImageError("unreadable", f"{what}; convert or remove it")
    with decoding(data):
        picture = Image.open(io.BytesIO(data), formats=[str(kind)])
    require_size(picture.width * picture.height, most)
    return picture


def require_whole(data: bytes) -> None:
    """Other decoders only warn of a hole in a JPEG, and fill the rest with grey."""
    if image_formats.by_content(data) == "JPEG":
        try:
            simplejpeg.decode_jpeg(data, min_height=1, min_width=1, strict=True)
        except ValueError as error:
            if re.search(r"(?i)premature end|bad \w+ code|instead of RST", str(error)):
                raise BadImageError("truncated", "part of it is missing; copy it again") from None


def is_deep(picture: Image.Image, data: bytes) -> bool:
    """Pillow opens 16-bit colour as 8-bit."""
    if picture.format == "TIFF":
        return any(bits > 8 for bits in getattr(picture, "tag_v2", {}).get(258, ()))
    return picture.format == "PNG" and data[24] == 16


def orientation(picture: Image.Image) -> int:
    """1 is upright, as is an image whose EXIF cannot be read."""
    try:
        found = picture.getexif().get(0x0112)
    except Exception:
        return 1
    return found if isinstance(found, int) and 1 <= found <= 8 else 1


def is_dicom(data: bytes) -> bool:
    """Old files have no preamble, and start with a tag of group 2 or 8."""
    kind = image_formats.by_content(data)
    return kind == "DICOM" or (not kind and data[:2] in (b"\x02\0", b"\x08\0"))


def _dicom(data: bytes, most: int) -> Array:
    try:
        import pydicom
    except ImportError:
        raise BadImageError("unreadable", "DICOM needs pydicom; pip install pydicom") from None
    with decoding(data):
        scan = pydicom.dcmread(io.BytesIO(data), force=True)
        if "Rows" not in scan:
            raise BadImageError("no_pixels", "this DICOM file holds no image")
        if "PixelData" not in scan:
            raise BadImageError("truncated", CUT_SHORT)
        require_size(scan.Rows * scan.Columns * int(scan.get("NumberOfFrames") or 1), most)
        if "TransferSyntaxUID" not in scan.file_meta:
            scan.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        frames = scan.pixel_array.reshape(-1, scan.Columns, scan.SamplesPerPixel)
    if frames.dtype.kind == "i" and frames.itemsize == 2:
        return (frames.astype(np.int32) + 2**15).astype(np.uint16)
    return frames.astype(frames.dtype.newbyteorder("="))


def pixels(data: bytes, most: int = MAX_PIXELS) -> Array:
    """As stored: (height, width, 1, 3 or 4), at full depth. DICOM frames lie one below another."""
    if is_dicom(data):
        return _dicom(data, most)
    picture = header(data, most)
    with decoding(data):
        picture.load()
        if is_deep(picture, data):
            deep: Any = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
            return codecs.swap_red_and_blue(np.atleast_3d(deep))
        mode = "L" if picture.mode in ("1", "L") else "RGB"
        converted = picture.convert("RGBA" if picture.has_transparency_data else mode)
        return np.atleast_3d(np.asarray(converted))
