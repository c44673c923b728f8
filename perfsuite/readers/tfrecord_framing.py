"""Reading TFRecord files by their framing, which tells where any damage is."""

import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from perfsuite.readers import storage
from perfsuite.readers.folders import Note, opening
from perfsuite.results.finding import Finding
from perfsuite.workloads.framing import HEADER, WINDOWS, Inflated, checksum

MAX_RECORD_BYTES = 2**30
SHARD_NAME = re.compile(r"(.*?)(\d{1,7})-of-(\d{1,7})(\D.*|)", re.IGNORECASE | re.DOTALL)
_NAMED = re.compile(
    r"\.(tfr|tfrec\w*|records?|parquet|array_record|riegeli)(-\d+(-of-\d+)?)?(\.\w{1,4})?$",
    re.IGNORECASE,
)
_SIDECARS = (".json", ".txt", ".idx", ".index", ".md5", ".crc", ".csv")
_OTHER_FORMATS = {b"PAR1": "Parquet", b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f": "ArrayRecord or Riegeli"}


def _is_header(data: bytes) -> bool:
    return len(data) >= 12 and HEADER.unpack_from(data)[1] == checksum(data[:8])


def compression_of(start: bytes) -> str:
    """By a file's first bytes. A record's length can look like a magic number, so that is first."""
    if _is_header(start):
        return ""
    if start[:2] == b"\x1f\x8b":
        return "GZIP"
    is_zlib = len(start) > 1 and start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return "ZLIB" if is_zlib else ""


def other_format(path: str) -> str:
    """Which of TensorFlow Datasets' other formats a shard is in, if it is no TFRecord file."""
    start = opening(path, 12)
    return next(
        (
            name
            for magic, name in _OTHER_FORMATS.items()
            if start.startswith(magic) and not _is_header(start)
        ),
        "",
    )


def is_shard(path: str) -> bool:
    """By name, so that a shard damaged at its start still counts, or else by content."""
    name = Path(path).name
    if name.lower().endswith(_SIDECARS):
        return False
    numbered = SHARD_NAME.fullmatch(name)
    if _NAMED.search(name) or (numbered and numbered[4] in ("", ".gz") and ".data-" not in name):
        return True
    start = opening(path, 4096)
    try:
        window = WINDOWS.get(compression_of(start))
        return _is_header(zlib.decompressobj(window).decompress(start, 12) if window else start)
    except zlib.error:
        return False


class Shard:
    """Iterating yields the offset and content of each sound record, and notes all damage."""

    def __init__(self, path: str, note: Note) -> None:
        self.path, self._note = path, note
        self.compression = compression_of(opening(path))
        self.count = 0

    def place(self, offset: int) -> str:
        return f"offset {offset}" + (" of the uncompressed data" if self.compression else "")

    def _fault(self, kind: str, offset: int, what: str) -> None:
        message = f"at {self.place(offset)}, after {self.count} records, {what}; write it again"
        self._note(Finding(kind, message, self.path, offset=offset))

    def _records(self, file: BinaryIO, inflated: Inflated | None) -> Iterator[tuple[int, bytes]]:
        offset = 0
        while len(header := file.read(12)) == 12:
            length, expected = HEADER.unpack(header)
            if expected != checksum(header[:8]):
                what = "a length fails its checksum" if offset else "no record starts"
                self._fault("damaged", offset, what)
                return
            if length > MAX_RECORD_BYTES:
                self._fault("too_large", offset, f"a record claims {length:,} bytes, over 1 GiB")
                return
            data, footer = file.read(length), file.read(4)
            if len(footer) < 4:
                break
            if int.from_bytes(footer, "little") == checksum(data):
                yield offset, data
            else:
                self._fault("damaged", offset, "a record fails its checksum")
            self.count += 1
            offset += length + 16
        if inflated and inflated.flaw == "damaged":
            self._fault("damaged", offset, "or soon after, the compressed stream is corrupt")
        elif header or (inflated and inflated.flaw):
            self._fault("truncated", offset, "it is cut short")

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        try:
            with storage.reading(self.path) as file:
                if self.compression:
                    inflated = Inflated(file, self.compression)
                    yield from self._records(io.BufferedReader(inflated, 2**16), inflated)
                else:
                    yield from self._records(file, None)
        except OSError as error:
            self._note(Finding("unreadable", f"{error.strerror}; check the file", self.path))
