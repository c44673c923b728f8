"""What a check reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    path: str = ""
    severity: Literal["fault", "note"] = "fault"
