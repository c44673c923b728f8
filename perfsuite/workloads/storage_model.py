"""How long an epoch takes on storage of a given latency and bandwidth."""

import math
from dataclasses import dataclass

BLOCK_BYTES = 2**23
"""What a reader of shards asks for at a time."""
READERS = 16


@dataclass(frozen=True)
class Storage:
    latency: float = 0.0
    """Seconds from asking for a file, or for a block of one, to its first byte."""
    bandwidth: float = math.inf
    """Bytes a second, which all readers share."""
    readers: int = READERS
    """How many requests are under way at once."""

    def seconds(self, decoding: float, size: float, requests: float) -> float:
        """Decoding, transfer and waiting overlap, so the slowest of them sets the pace."""
        return max(decoding, size / self.bandwidth, requests * self.latency / self.readers)

    def latency_that_takes(self, seconds: float) -> float:
        """The latency at which one request comes back every so many seconds."""
        return seconds * self.readers
