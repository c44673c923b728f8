"""What one shard's records hold: their schemas, and images that do not decode."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from perfsuite.checks.image_decoding import by_tensorflow
from perfsuite.readers import image_files, image_formats
from perfsuite.readers.image_files import BadImageError
from perfsuite.readers.parallel import in_parallel
from perfsuite.readers.tfrecord_framing import Shard
from perfsuite.results.finding import Finding

MAX_NAMED = 20
"""Faults of one kind in one shard."""
MAX_SCHEMAS = 1000

Schema = frozenset[tuple[str, str | None]]
"""Each feature's name and kind. A feature without a value has no kind, and fits any."""
Candidate = tuple[str, int, bytes]


def features(record: bytes) -> Any:
    """Empty for a record that is no tf.train.Example."""
    try:
        return tf.train.Example.FromString(record).features.feature
    except DecodeError:
        return {}


def _why_undecodable(candidate: Candidate) -> tuple[str, int, str | None]:
    name, offset, data = candidate
    try:
        picture = image_files.header(data)
        image_files.require_size(picture.width * picture.height * getattr(picture, "n_frames", 1))
        image_files.require_whole(data)
        if by_tensorflow(data, image_formats.by_content(data)) is None:
            image_files.pixels(data)
    except (BadImageError, OSError, EOFError) as error:
        return name, offset, str(error).partition("; ")[0]
    return name, offset, None


class Contents:
    def __init__(self, path: str) -> None:
        self.findings: list[Finding] = []
        self.unnamed = 0
        self.shard = Shard(path, self._note)
        self.schemas: dict[Schema, list[int]] = {}
        """How many records have each, and the offset of the first."""
        self.values: Counter[str] = Counter()
        self.images: Counter[str] = Counter()
        self.failures: dict[str, list[tuple[int, str]]] = defaultdict(list)

    def _note(self, finding: Finding) -> None:
        if len(self.findings) < MAX_NAMED:
            self.findings.append(finding)
        else:
            self.unnamed += 1

    def _fail(self, name: str, offset: int, why: str) -> None:
        if len(self.failures[name]) <= MAX_NAMED:
            self.failures[name].append((offset, why))

    def _images(self, found: Any, offset: int) -> Iterator[Candidate]:
        for name in found:
            for data in found[name].bytes_list.value:
                self.values[name] += 1
                if image_formats.by_content(data) in (None, "DICOM"):
                    self._fail(name, offset, "its content is no image")
                else:
                    self.images[name] += 1
                    yield name, offset, data

    def _scan(self, *, decode: bool) -> Iterator[Candidate]:
        for offset, record in self.shard:
            found = features(record)
            schema = frozenset([(name, found[name].WhichOneof("kind")) for name in found])
            if schema in self.schemas or len(self.schemas) < MAX_SCHEMAS:
                self.schemas.setdefault(schema, [0, offset])[0] += 1
            if decode:
                yield from self._images(found, offset)

    def read(self, *, decode: bool, threads: int) -> "Contents":
        for name, offset, why in in_parallel(_why_undecodable, self._scan(decode=decode), threads):
            if why:
                self._fail(name, offset, why)
        if self.unnamed:
            message = f"{self.unnamed} more records are damaged; write it again"
            self.findings.append(Finding("damaged", message, self.shard.path))
        return self


def undecodable(shards: Sequence[Contents]) -> Iterator[Finding]:
    """A feature holds images if half of its values look like one, or if its name says so."""
    values = sum((one.values for one in shards), Counter[str]())
    images = sum((one.images for one in shards), Counter[str]())
    for contents in shards:
        for name, failures in contents.failures.items():
            if 2 * images[name] < values[name] and name != "image/encoded":
                continue
            for number, (offset, why) in enumerate(sorted(failures)):
                message = f"{name!r} at {contents.shard.place(offset)}: {why}; write it again"
                if number == MAX_NAMED:
                    message = f"more values of {name!r} may not decode; mend those first"
                yield Finding("undecodable", message, contents.shard.path, offset=offset)


def _departures(schema: Schema, usual: dict[str, str | None]) -> str:
    own = dict(schema)
    found = [f"lack {name!r}" for name in sorted(usual.keys() - own.keys())]
    found += [f"add {name!r}" for name in sorted(own.keys() - usual.keys())]
    found += [
        f"hold {name!r} as {own[name]}, not {usual[name]}"
        for name in sorted(own.keys() & usual.keys())
        if own[name] and usual[name] and own[name] != usual[name]
    ]
    return ", ".join(found[:4]) + (f" and {len(found) - 4} more" if found[4:] else "")


def differing_schemas(shards: Sequence[Contents]) -> Iterator[Finding]:
    names: Counter[frozenset[str]] = Counter()
    kinds: Counter[tuple[str, str | None]] = Counter()
    for schema, (count, _) in (item for one in shards for item in one.schemas.items()):
        names[frozenset(dict(schema))] += count
        kinds.update({pair: count for pair in schema if pair[1]})
    commonest = dict(pair for pair, _ in reversed(kinds.most_common()))
    usual = {name: commonest.get(name) for one, _ in names.most_common(1) for name in one}
    for contents in shards:
        odd: dict[str, list[int]] = {}
        for schema, (count, offset) in contents.schemas.items():
            if how := _departures(schema, usual):
                odd.setdefault(how, [0, offset])[0] += count
        for how, (count, offset) in list(odd.items())[:MAX_NAMED]:
            message = (
                f"unlike most, {count} records from {contents.shard.place(offset)} {how}; write "
                "them alike, or parse with a default value"
            )
            yield Finding("schema", message, contents.shard.path, offset=offset)
