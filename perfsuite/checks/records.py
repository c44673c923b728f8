"""Whether a TFRecord shard is whole, and compressed as its reader believes."""

from pathlib import Path

import tensorflow as tf

from perfsuite.results.finding import Finding

COMPRESSIONS = ("", "GZIP", "ZLIB")


def _count(path: Path, compression: str, limit: int = -1) -> tuple[int, bool]:
    """How many records pass their checksums, and whether reading ended cleanly."""
    count = 0
    try:
        for _ in tf.data.TFRecordDataset(str(path), compression).take(limit):
            count += 1
    except tf.errors.DataLossError:
        return count, False
    return count, True


def check_shard(path: Path, *, compression: str, expected: int) -> list[Finding]:
    """`expected` is required because a shard cut between two records reads as complete."""

    def fault(kind: str, message: str) -> list[Finding]:
        return [Finding(kind, message, str(path))]

    if not path.is_file():
        return fault("missing", "no such file; check the path")
    if compression not in COMPRESSIONS:
        return fault(
            "compression",
            f"TensorFlow reads {compression!r} as uncompressed; use one of {COMPRESSIONS}",
        )
    count, clean = _count(path, compression)
    if not count:
        for other in COMPRESSIONS:
            if _count(path, other, limit=1)[0]:
                return fault("compression", f"read it with {other!r}, not {compression!r}")
    if not clean:
        return fault("damaged", f"cut short or corrupt after {count} records; write it again")
    if count != expected:
        return fault("count", f"holds {count} records, not {expected}; copy or write it again")
    return []
