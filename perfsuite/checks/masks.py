"""Masks against their images: pairing, sizes and class ids."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from perfsuite.checks.image_decoding import TRAPS
from perfsuite.readers import image_files, image_formats
from perfsuite.readers.image_files import BadImageError
from perfsuite.results.finding import Finding
from perfsuite.workloads.images import Array

MAX_IDS = 256
_ROLE = r"(masks?|segmentation|seg|labels?|gt|anno(tation)?|image|img)"
_CITYSCAPES_AND_CAMVID = r"_(leftimg8bit|gt(fine|coarse)_label(train)?ids|l)$"
_AFFIXES = re.compile(rf"^{_ROLE}[-_ .]|[-_ .]{_ROLE}$|{_CITYSCAPES_AND_CAMVID}")

Size = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Mask:
    path: str
    findings: Sequence[Finding] = ()
    size: Size | None = None
    ids: bytes = b""
    """Packed uint32, because a tuple of numbers for each mask would take ten times the memory."""
    solid: bytes = b""
    """The ids that fill a 2x2 block somewhere, as ids blended along an edge do not."""


def _unpacked(ids: bytes) -> list[int]:
    return list(np.frombuffer(ids, np.uint32).tolist())


def _ids(path: str, data: bytes, findings: list[Finding]) -> Array:
    if not image_files.is_dicom(data) and (picture := image_files.header(data)).mode == "P":
        findings.append(Finding("palette", TRAPS["palette"], path))
        with image_files.decoding(data):
            return np.asarray(picture)
    if image_formats.by_content(data) == "JPEG":
        findings.append(Finding("lossy_mask", "JPEG invents class ids; export it as PNG", path))
    planes = image_files.pixels(data)[..., :3]
    if planes.dtype.kind == "f" and (planes % 1).any():
        findings.append(Finding("stray_class", "it holds fractions; resize by nearest", path))
    if (planes == planes[..., :1]).all():
        return planes[..., 0]
    findings.append(Finding("colour_mask", "it holds colours; map them to ids", path, "note"))
    return np.asarray(planes.astype(np.uint32) @ np.array([2**16, 2**8, 1], np.uint32))


def _distinct(values: Array) -> bytes:
    found = np.flatnonzero(np.bincount(values)) if values.dtype == np.uint8 else np.unique(values)
    return found[:MAX_IDS].astype(np.uint32).tobytes()


def read_mask(path: str) -> Mask:
    findings: list[Finding] = []
    try:
        ids = _ids(path, image_files.read(path), findings)
    except BadImageError as error:
        return Mask(path, [error.at(path)])
    corner = ids[1:, 1:]
    solid = corner[(corner == ids[:-1, 1:]) & (corner == ids[1:, :-1]) & (corner == ids[:-1, :-1])]
    size = (ids.shape[1], ids.shape[0])
    return Mask(path, findings or (), size, _distinct(ids.ravel()), _distinct(solid))


def _likely_classes(masks: Sequence[Mask]) -> set[int]:
    """Ids that fill areas in several masks, the next id after one, and a lone foreground."""
    solid = Counter(one for mask in masks for one in _unpacked(mask.solid))
    rare = max(1, len(masks) // 200) if len(masks) > 2 else 0
    classes = {one for one in solid if solid[one] > rare}
    for one in sorted(solid):
        classes |= {one} if one - 1 in classes or not one else set()
    others = {one for mask in masks for one in _unpacked(mask.ids)} - classes
    lone = len(classes) < 2 and len(others) == 1
    return classes | {one for one in others if lone or one - 1 in classes}


def stray_ids(masks: Sequence[Mask], classes: Collection[int] | None) -> Iterator[Finding]:
    allowed = _likely_classes(masks) if classes is None else classes
    why = "that --classes does not allow; correct the mask"
    if classes is None:
        why = "that few masks use; correct the mask, or list the real ids with --classes"
    for mask in masks:
        if strays := [one for one in _unpacked(mask.ids) if one not in allowed]:
            named = ", ".join(map(str, strays[:6])) + (" and more" if strays[6:] else "")
            yield Finding("stray_class", f"it has ids ({named}) {why}", mask.path)


def _key(path: str, root: Path) -> str:
    within = Path(unicodedata.normalize("NFC", os.path.relpath(path, root)).casefold())
    stem = Path(within.stem).stem if image_formats.by_name(within.stem) else within.stem
    return str(within.parent / _AFFIXES.sub("", stem))


def _partners(images: Collection[str], masks: Collection[str]) -> dict[str, str]:
    """By key. Where the two trees differ, a name that is unique on both sides is enough."""
    found = {key: key for key in images if key in masks}
    left: list[dict[str, str]] = [{}, {}]
    for names, keys in zip(left, (images, masks), strict=True):
        for key in (one for one in keys if one not in found):
            names[Path(key).name] = "" if Path(key).name in names else key
    return found | {
        key: left[1][name] for name, key in left[0].items() if key and left[1].get(name)
    }


def unmatched(
    sizes: Mapping[str, Size | None], folder: Path, masks: Sequence[Mask], mask_folder: Path
) -> Iterator[Finding]:
    by_key: dict[str, Mask] = {}
    for mask in masks:
        if (first := by_key.setdefault(_key(mask.path, mask_folder), mask)) is not mask:
            yield Finding("unpaired", f"{first.path} fits the same image; keep one", mask.path)
    keys = [_key(path, folder) for path in sizes]
    partners = _partners(set(keys), by_key)
    for (path, size), key in zip(sizes.items(), keys, strict=True):
        found = Finding("unpaired", "no mask has its name; add one, or rename it to match", path)
        if key not in partners:
            yield found
        elif size and (other := by_key[partners[key]]).size not in (None, size):
            shapes = ["x".join(map(str, one or ())) for one in (other.size, size)]
            message = f"it is {shapes[0]} and {path} is {shapes[1]}; export them at one size"
            yield replace(found, kind="size_mismatch", message=message, path=other.path)
    for key in sorted(by_key.keys() - set(partners.values())):
        yield Finding("unpaired", "no image has its name; add one, or remove it", by_key[key].path)
