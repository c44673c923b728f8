"""One line of progress. It has no thread of its own, which would disturb the measurement."""

import math
import time
from dataclasses import dataclass
from typing import TextIO

from perfsuite.report.text import printable, span

LOG_INTERVAL = 15.0


@dataclass(frozen=True)
class Step:
    stage: str
    done: int
    total: int
    expected: float | None = None
    """Seconds until the stage ends, if no benchmark turns out noisy."""
    left: float | None = None
    """Seconds until the budget ends."""

    def __str__(self) -> str:
        total = f" of {self.total}" if self.total else ""
        parts = [f"{self.done}{total} done"] if self.done or self.total else []
        if self.expected is not None and self.expected >= 1:
            parts.append(f"{span(min(self.expected, self.left or math.inf))} or more left")
        if self.left is not None:
            parts.append(f"budget ends in {span(self.left)}")
        return f"{self.stage}: {', '.join(parts)}" if parts else self.stage


class Progress:
    """Rewrites its line on a terminal, and adds one now and then to a log."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._live = stream, stream.isatty()
        self._stage, self._shown_at = "", -math.inf

    def __call__(self, step: Step) -> None:
        live = self._live
        interval = 0.2 if live else LOG_INTERVAL
        if step.stage != self._stage or time.monotonic() - self._shown_at > interval:
            self._stage, self._shown_at = step.stage, time.monotonic()
            line = printable(step)
            self._stream.write(f"\r{line}\x1b[K" if live else f"{line}\n")
            self._stream.flush()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._stream.write("\r\x1b[K")
            self._stream.flush()
