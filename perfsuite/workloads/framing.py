"""TFRecord files through ISA-L and zlib-ng, which are faster than TensorFlow's zlib."""

import struct
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import BinaryIO

from google_crc32c import value as crc32c
from isal import isal_zlib
from zlib_ng import zlib_ng

from perfsuite.errors import PerfsuiteError

HEADER = struct.Struct("<QI")
WINDOWS = {"GZIP": 31, "ZLIB": 15}
"""zlib's `wbits` for each of TensorFlow's compression types."""
LEVEL = 2
CHUNK_BYTES = 2**16
LARGE_BYTES = 2**16


def checksum(data: bytes) -> int:
    crc: int = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def framed(record: bytes) -> tuple[bytes, bytes, bytes]:
    length = len(record)
    header = HEADER.pack(length, checksum(length.to_bytes(8, "little")))
    return header, record, checksum(record).to_bytes(4, "little")


class Writer:
    def __init__(self, file: BinaryIO, compression: str) -> None:
        self._file = file
        self._stream = (
            isal_zlib.compressobj(LEVEL, wbits=WINDOWS[compression]) if compression else None
        )

    def _put(self, data: bytes) -> None:
        self._file.write(self._stream.compress(data) if self._stream else data)

    def write(self, records: Iterable[bytes]) -> None:
        """Small ones are joined, to take the GIL back less often. A large one is never copied."""
        held: list[bytes] = []
        for header, record, footer in map(framed, records):
            if len(record) < LARGE_BYTES:
                held += header, record, footer
                continue
            self._put(b"".join([*held, header]))
            self._put(record)
            held = [footer]
        self._put(b"".join(held))

    def finish(self) -> None:
        if self._stream:
            self._file.write(self._stream.flush())


def _reader(file: BinaryIO, compression: str) -> Callable[[int], bytes]:
    """Like `file.read`, but inflating. It raises EOFError where the stream is cut short."""
    stream = zlib_ng.decompressobj(WINDOWS[compression])

    def read(count: int) -> bytes:
        parts = []
        while count and not stream.eof:
            data = stream.unconsumed_tail or file.read(CHUNK_BYTES)
            parts.append(stream.decompress(data, count))
            if not (data or parts[-1]):
                raise EOFError
            count -= len(parts[-1])
        return b"".join(parts)

    return read


def read(path: Path, compression: str) -> Generator[bytes, None, None]:
    """A compressed shard's records."""
    damaged = PerfsuiteError(f"{path} is damaged or cut short; copy or write it again")
    with path.open("rb") as file:
        take = _reader(file, compression)
        try:
            while header := take(HEADER.size):
                length, crc = HEADER.unpack(header)
                if crc != checksum(header[:8]):
                    raise damaged
                record = take(length)
                if take(4) != checksum(record).to_bytes(4, "little"):
                    raise damaged
                yield record
        except (EOFError, struct.error, zlib_ng.error):  # type: ignore[misc]
            raise damaged from None
