"""What is known of one pipeline that one of the user's lines reads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .frames import Line


@dataclass
class Use:
    line: Line
    method: str
    """Keras's, if that reads it."""
    dataset: Any = None
    given: Any = None
    """What Keras was given."""
    iterators: int = 0
    elements: int = 0
    steps: int = 0
    """How many of the elements a model was called on."""
    loop: float = 0.0
    """Seconds from each iterator's first element to its last."""
    cpu: float = 0.0
    wait: float = 0.0
    """The part of `loop` that Python was seen to wait."""
    in_graph: float = 0.0
    """Seconds in graphs that read the iterator themselves."""
    sampled: int = 0
    sampled_seconds: float = 0.0
    sampled_wait: float = 0.0

    @property
    def waited(self) -> float:
        share = self.sampled_wait / self.sampled_seconds if self.sampled_seconds else 0.0
        return self.wait + share * self.in_graph


LineOf = Callable[[Any, Use], Line]
"""The line that built a stage."""
