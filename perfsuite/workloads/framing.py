"""TFRecord files through ISA-L and zlib-ng, which are faster than TensorFlow's zlib."""

import struct
from collections.abc import Iterator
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
CHUNK_BYTES = 2**18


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

    def write(self, *records: bytes) -> None:
        """Several at once take the GIL back less often."""
        data = b"".join(part for record in records for part in framed(record))
        self._file.write(self._stream.compress(data) if self._stream else data)

    def finish(self) -> None:
        if self._stream:
            self._file.write(self._stream.flush())


def inflate(path: Path, compression: str) -> Iterator[list[bytes]]:
    """A compressed shard's records, a few at a time."""
    stream, held = zlib_ng.decompressobj(WINDOWS[compression]), bytearray()
    damaged = PerfsuiteError(f"{path} is damaged or cut short; copy or write it again")
    with path.open("rb") as file:
        while data := stream.unconsumed_tail or file.read(CHUNK_BYTES):
            try:
                held += stream.decompress(data, 16 * CHUNK_BYTES)
            except zlib_ng.error:  # type: ignore[misc]
                raise damaged from None
            records, start = [], 0
            while len(held) - start >= 12 and (
                end := start + 16 + HEADER.unpack_from(held, start)[0]
            ) <= len(held):
                records.append(bytes(memoryview(held)[start + 12 : end - 4]))
                if checksum(records[-1]) != int.from_bytes(held[end - 4 : end], "little"):
                    raise damaged
                start = end
            del held[:start]
            yield records
    if held or not stream.eof:
        raise damaged
