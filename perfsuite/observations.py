"""What the observer is asked to record in a Python program, and what it reports."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

JOB_VARIABLE = "PERFSUITE_OBSERVE"
"""It names the file of the `Observe` that every interpreter of a command reads as it starts."""
PARENT_VARIABLE = "PERFSUITE_OBSERVED_PARENT"


@dataclass(frozen=True)
class Observe:
    repository: str
    tree: str
    """The project's folder. It is a copy of `repository`, unless the program runs in place."""
    reports: str
    """The folder in which each process leaves its `Observation`."""
    roots: Sequence[str] = ()
    shadowing: Sequence[str] = ()
    changed_modules: Mapping[str, str] = field(default_factory=dict)
    prepare_in: str = ""
    """With this folder, the interpreter only makes the side ready and reports `Prepared`."""
    lists_packages: bool = False
    profiles: bool = False
    """Sample the stacks and record facts. The gate never times such a run."""
    tries_remedies: bool = False
    budget: float | None = None


@dataclass(frozen=True)
class Prepared:
    python: str
    path: str
    """The PYTHONPATH under which the project's modules come from the side's tree."""
    environment: dict[str, Any]


@dataclass(frozen=True)
class Stack:
    frames: Sequence[str]
    """The outermost first, each as `path:function`."""
    seconds: float


@dataclass(frozen=True)
class Place:
    """One row of a profile: a function, op, stage or thread, and its cost a call."""

    kind: str
    total: float
    alone: float
    """Without its callees."""
    own: bool = False
    path: str = ""
    line: int = 0
    end: int = 0
    depth: int = 0


@dataclass(frozen=True)
class Observation:
    """Of one Python process. Moments are seconds since the epoch."""

    pid: int
    parent: int
    """The observed process that started it, or 0."""
    began: float
    ended: float
    overhead: float
    """Seconds that the observer took to start, before `began`."""
    cpu: float
    """Processor time, outside imports."""
    imports: Sequence[tuple[float, float]] = ()
    """When each began and ended."""
    import_costs: Mapping[str, float] = field(default_factory=dict)
    """Seconds, by library and by file of the project's, without the imports within."""
    files: Sequence[str] = ()
    """The project's modules that it loaded."""
    strays: Mapping[str, str] = field(default_factory=dict)
    packages: Sequence[str] = ()
    prefix: str = ""
    peak_memory: float = 0.0
    device_memory: float | None = None
    functions: Mapping[str, Place] = field(default_factory=dict)
    growth: Mapping[str, Place] = field(default_factory=dict)
    """By function, how far the peak of memory rose while it ran."""
    stacks: Sequence[Stack] = ()
