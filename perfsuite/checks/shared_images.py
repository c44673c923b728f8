"""`check split`: images that two splits share."""

import hashlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from perfsuite.checks import fingerprints
from perfsuite.checks.examples import features
from perfsuite.checks.records import expand
from perfsuite.errors import PerfsuiteError
from perfsuite.readers import folders, image_files, image_formats, tfrecord_framing
from perfsuite.readers.image_files import BadImageError
from perfsuite.readers.parallel import in_parallel
from perfsuite.results.finding import Finding, Inspection, Tick
from perfsuite.workloads.images import Array

_TARGET = re.compile(r"mask|target|label|seg|class", re.IGNORECASE)

Place = tuple[str, int | None]
"""A file, and an offset if it is a shard."""


def _words(place: Place) -> str:
    return place[0] if place[1] is None else f"{place[0]} at offset {place[1]}"


def _raw(found: Any, data: bytes) -> Array | None:
    """Bare pixels, where the record gives their height and width."""
    numbers = {re.split("[/_]", name)[-1].lower(): found[name].int64_list.value for name in found}
    height, width = ([*numbers.get(name, ()), 0][0] for name in ("height", "width"))
    layouts: dict[float, str] = {1: "u1", 3: "u1", 4: "u1", 2: "<u2", 6: "<u2", 8: "<u2", 12: "<f4"}
    if min(height, width) > 0 and (dtype := layouts.get(len(data) / height / width)):
        return np.frombuffer(data, dtype).reshape(height, width, -1)
    return None


def _fingerprint(item: tuple[Place, bytes | None]) -> tuple[Place, bytes, list[bytes]] | Finding:
    (path, _), record = item
    try:
        if record is None:
            prints = fingerprints.of_file(data := image_files.read(path))
        else:
            found = features(record)
            names = [name for name in sorted(found) if not _TARGET.search(name)]
            values = [value for name in names for value in found[name].bytes_list.value]
            data = max(values, key=len, default=b"")
            if (array := _raw(found, data)) is not None:
                prints = fingerprints.of_array(array)
            elif image_formats.by_content(data):
                prints = fingerprints.of_file(data)
            else:
                # Without a known layout only identical bytes can be found.
                data, prints = data if len(data) > 255 else record, []
    except BadImageError as error:
        return error.at(_words(item[0]))
    return item[0], hashlib.sha256(data).digest()[:16], prints


@dataclass
class _Split:
    places: list[Place] = field(default_factory=list)
    digests: list[bytes] = field(default_factory=list)
    prints: bytearray = field(default_factory=bytearray)
    owners: list[int] = field(default_factory=list)
    """For each fingerprint, its image."""

    @property
    def rows(self) -> Array:
        return np.frombuffer(self.prints, np.uint8).reshape(-1, fingerprints.LENGTH)


def _items(given: Path, note: folders.Note) -> Iterator[tuple[Place, bytes | None]]:
    for root in expand(given):
        for path in folders.walk(root, note) if root.is_dir() else [str(root)]:
            if image_formats.is_image(path):
                yield (path, None), None
            elif tfrecord_framing.is_shard(path):
                yield from (
                    ((path, at), record) for at, record in tfrecord_framing.Shard(path, note)
                )


def _read(given: Path, note: folders.Note, tick: Tick) -> _Split:
    split = _Split()
    for found in in_parallel(_fingerprint, _items(given, note)):
        if isinstance(found, Finding):
            note(found)
            continue
        split.owners += [len(split.places)] * len(found[2])
        split.places.append(found[0])
        split.digests.append(found[1])
        split.prints += b"".join(found[2])
        tick(f"images in {given}", len(split.places), 0)
    if not split.places:
        raise PerfsuiteError(f"{given} holds no image or record that can be read; check the path")
    if opaque := len(split.places) - len(set(split.owners)):
        message = f"{opaque} records hold no image in a known layout; only exact copies can show"
        note(Finding("opaque", message, str(given), "note"))
    return split


def _shared(earlier: _Split, later: _Split) -> Iterator[Finding]:
    known = {digest: index for index, digest in enumerate(earlier.digests)}
    found = {n: (known[one], "exact") for n, one in enumerate(later.digests) if one in known}
    for row, other in fingerprints.matches(earlier.rows, later.rows):
        found.setdefault(later.owners[row], (earlier.owners[other], "re-encoded or resized"))
    for index, (other, how) in sorted(found.items()):
        message = f"it is a copy ({how}) of {_words(earlier.places[other])}; keep one of them"
        path, offset = later.places[index]
        where = "" if offset is None else f"at offset {offset}, "
        yield Finding("duplicate", where + message, path, offset=offset)


def check_split(paths: Sequence[Path], tick: Tick) -> Inspection:
    if len(paths) < 2:
        raise PerfsuiteError("one split shares nothing; name two or more, as in `train test`")
    for one, other in itertools.permutations(paths, 2):
        expand(one)
        if one.resolve().is_relative_to(other.resolve()):
            raise PerfsuiteError(f"{one} is or lies within {other}; name splits that are apart")
    findings: list[Finding] = []
    splits = [_read(path, findings.append, tick) for path in paths]
    for earlier, later in itertools.combinations(splits, 2):
        findings += _shared(earlier, later)
    files = [{"path": str(p), "images": len(s.places)} for p, s in zip(paths, splits, strict=True)]
    counts = {"splits": len(splits), "images": sum(len(one.places) for one in splits)}
    return Inspection(findings, counts, files)
