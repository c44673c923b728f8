"""Which files are one record: an image by itself, or the slices of a DICOM series in order."""

import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from perfsuite.readers import dicom, image_formats, pairing, storage
from perfsuite.readers.dicom import Slice
from perfsuite.readers.folders import Note
from perfsuite.readers.parallel import Workers
from perfsuite.results.finding import Finding

UNEVEN = 0.1
"""Of the usual gap. Positions are rounded, so gaps are never quite equal."""


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    files: tuple[str, ...]
    series: str = ""
    gap: float = 0.0
    """Between slices, in millimetres."""


def singles(images: Sequence[str], root: str) -> list[Group]:
    return [Group(pairing.within(image, root), (image,)) for image in images]


def _gaps(slices: Sequence[Slice]) -> list[float]:
    return [later.depth - earlier.depth for earlier, later in itertools.pairwise(slices)]


def _flaw(slices: Sequence[Slice]) -> str:
    if not np.allclose([one.plane for one in slices], slices[0].plane, atol=0.01, rtol=0):
        return "its slices differ in size or direction"
    if min(gaps := _gaps(slices)) < 1e-3:
        return "several of its slices lie at one position"
    if max(gaps) - min(gaps) > UNEVEN * statistics.median(gaps):
        return (
            f"its slices are from {min(gaps):.3g} to {max(gaps):.3g} mm apart, so some may be "
            "missing"
        )
    return ""


def _grouped(images: Sequence[str], root: str, workers: Workers, note: Note) -> Iterator[Group]:
    scans = [path for path in images if image_formats.by_name(path) in (None, "DICOM")]
    series: dict[tuple[str, str], list[tuple[Slice, str]]] = defaultdict(list)
    for path, found in zip(scans, workers.map(dicom.slice_of, scans, together=64), strict=True):
        if found:
            series[storage.parent(path), found.series].append((found, path))
    stacks = [
        sorted(stack, key=lambda entry: entry[0].depth) for stack in series.values() if stack[1:]
    ]
    stacked = {path for stack in stacks for _, path in stack}
    yield from singles([path for path in images if path not in stacked], root)
    for stack in stacks:
        slices, files = zip(*stack, strict=True)
        if flaw := _flaw(slices):
            message = (
                f"its series is no volume: {flaw}; mend it, or pack each file by itself with "
                "--slices"
            )
            note(Finding("uneven_series", message, files[0]))
        else:
            yield Group(
                pairing.within(files[0], root),
                files,
                slices[0].series,
                statistics.median(_gaps(slices)) * slices[0].is_placed,
            )


def group(images: Sequence[str], root: str, workers: Workers, note: Note) -> list[Group]:
    """A volume has its folder's name if each has its own folder, and else its first slice's."""
    groups = list(_grouped(images, root, workers, note))
    folders = Counter(PurePosixPath(group.name).parent for group in groups if group.series)
    own = [PurePosixPath(group.name).parent for group in groups if group.series]
    if not all(folder.name and folders[folder] == 1 for folder in own):
        return groups
    return [
        Group(str(PurePosixPath(group.name).parent), group.files, group.series, group.gap)
        if group.series
        else group
        for group in groups
    ]
