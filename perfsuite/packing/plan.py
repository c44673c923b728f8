"""Which files make each record, and which records go in each shard."""

import hashlib
import math
import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath, PurePosixPath

from perfsuite.errors import PerfsuiteError
from perfsuite.readers import folders, image_folders, pairing, storage
from perfsuite.results.finding import Finding

NO_LABEL = -1
_UNREAD = (
    *(".pbm", ".pgm", ".pnm", ".ppm", ".jp2", ".j2k", ".jxl", ".exr", ".hdr", ".tga", ".psd"),
    *(".cr2", ".dng", ".nef", ".mha", ".nii", ".nrrd", ".svs"),
)


@dataclass(frozen=True)
class Folders:
    images: str
    masks: str | None = None
    metadata: str | None = None

    @property
    def given(self) -> list[str]:
        return [one for one in (self.images, self.masks, self.metadata) if one]


@dataclass(frozen=True, slots=True)
class Item:
    name: str
    image: str
    mask: str | None
    metadata: str | None
    label: int
    size: int
    stamp: str
    """It changes when one of the files is written."""

    @property
    def files(self) -> dict[str, str]:
        paths = {"image": self.image, "mask": self.mask, "metadata": self.metadata}
        return {role: path for role, path in paths.items() if path}

    @property
    def folder(self) -> str:
        return _class_of(self.name)


@dataclass(frozen=True)
class Sources:
    items: Sequence[Item]
    classes: Sequence[str]
    findings: Sequence[Finding]


def _class_of(name: str) -> str:
    parts = PurePosixPath(name).parts
    return parts[0] if parts[1:] else ""


def _partners(
    images: list[str], root: str, others: list[str], folder: str, what: str
) -> tuple[dict[str, str], list[Finding]]:
    """An image that two files fit gets neither."""
    pairs = pairing.pair(images, root, others, folder)
    findings, contested = image_folders.unpaired(pairs, images, what), set(pairs.rivals.values())
    several = {
        image: found
        for image, found in pairs.partners.items()
        if found[1:] or found[0] in contested
    }
    findings += [
        Finding(
            "unpaired",
            f"{found[0]} is one of several that fit it, and a record holds one; merge them",
            image,
        )
        for image, found in several.items()
    ]
    single = {image: found[0] for image, found in pairs.partners.items() if image not in several}
    users = Counter(single.values())
    findings += [
        Finding("unpaired", f"{partner} fits another image too; give each its own name", image)
        for image, partner in single.items()
        if users[partner] > 1
    ]
    return {image: one for image, one in single.items() if users[one] == 1}, findings


def _passed_over(where: Folders, listed: Collection[str]) -> Iterator[Finding]:
    """Files that may be images, in a form that is not read here."""
    for path in folders.walk(where.images, lambda finding: None):
        suffix = PurePath(path.lower().removesuffix(".gz")).suffix
        if path not in listed and (suffix in _UNREAD or not (suffix or _stamps([path])[0])):
            yield Finding(
                "unsupported",
                "it is empty, or in a format that is not read; convert it to PNG, TIFF or DICOM",
                path,
            )


def _classes(where: Folders, names: Collection[str]) -> list[str]:
    """An empty folder keeps its number, so that labels agree between splits."""
    found = set(map(_class_of, names)) - {""}
    for name in storage.names_in(where.images) if found else ():
        path = storage.join(where.images, name)
        if (
            not folders.is_litter(name)
            and storage.kind(path) == "folder"
            and all(map(folders.is_litter, storage.names_in(path)))
        ):
            found.add(pairing.within(path, where.images))
    return sorted(found)


def _stamps(paths: Sequence[str | None]) -> tuple[int, str]:
    """A file that cannot be reached is named when it is read."""
    try:
        stamps = [storage.stamp(path) for path in paths if path]
    except OSError:
        return 0, ""
    return stamps[0][0], hashlib.sha256(ascii(stamps).encode()).hexdigest()[:16]


def find(where: Folders) -> Sources:
    findings: list[Finding] = []
    listed = image_folders.listing(where.images, where.masks, findings.append)
    images, masks, metadata = listed.images, dict[str, str](), dict[str, str]()
    if where.masks:
        masks, unpaired = _partners(images, where.images, listed.masks, where.masks, "mask")
        findings += unpaired
    if where.metadata:
        files = [
            one
            for one in folders.walk(where.metadata, findings.append)
            if one.lower().endswith(".json")
        ]
        if not files:
            raise PerfsuiteError(f"{where.metadata} holds no .json file; check the path")
        metadata, unpaired = _partners(images, where.images, files, where.metadata, "JSON file")
        findings += unpaired
    findings += _passed_over(where, {*images, *listed.masks})
    names = {image: pairing.within(image, where.images) for image in images}
    classes = _classes(where, names.values())
    labels, items, seen = {name: number for number, name in enumerate(classes)}, [], set()
    for image in sorted(images, key=names.__getitem__):
        name, paths = names[image], (image, masks.get(image), metadata.get(image))
        if classes and not _class_of(name):
            findings.append(
                Finding("no_class", "it is in no class folder, unlike others; move it", image)
            )
        elif name in seen:
            findings.append(
                Finding("unpaired", "another file's name reads the same; rename one", image)
            )
        elif (paths[1] or not where.masks) and (paths[2] or not where.metadata):
            items.append(
                Item(
                    name,
                    image,
                    *paths[1:],
                    labels.get(_class_of(name), NO_LABEL),
                    *_stamps(paths),
                )
            )
        seen.add(name)
    return Sources(items, classes, findings)


def deal(items: Sequence[Item], count: int, seed: int) -> list[list[Item]]:
    """Counts differ by one at most. The largest go first, each to its turn's lightest shard."""
    rng, shards, loads = random.Random(seed), [list[Item]() for _ in range(count)], [0] * count
    ordered = sorted(rng.sample(items, len(items)), key=lambda item: -item.size)
    for turn in range(math.ceil(len(ordered) / count)):
        lightest = sorted(range(count), key=loads.__getitem__)
        for index, item in zip(lightest, ordered[turn * count : (turn + 1) * count], strict=False):
            shards[index].append(item)
            loads[index] += item.size
    for shard in shards:
        rng.shuffle(shard)
    return shards


def left_out(where: Folders, findings: Sequence[Finding]) -> set[str]:
    """The names of the files that are at fault, each within its own folder."""
    paths = (one.path for one in findings if one.severity == "fault" or one.kind == "no_pixels")
    deepest = sorted(where.given, key=len, reverse=True)
    return {
        pairing.within(path, next(one for one in deepest if PurePath(path).is_relative_to(one)))
        for path in paths
    }
