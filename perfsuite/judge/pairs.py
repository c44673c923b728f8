"""One way down and one way back: what is asked of a pair, and what it found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from perfsuite.results.gate_result import Sample
from perfsuite.worker.protocol import Call, Outcome, Readings


@dataclass(frozen=True)
class Arm:
    """One half of a pair. The gate pairs one test on two sides; two tests on one would do too."""

    side: str
    test: str


@dataclass(frozen=True)
class Timing:
    limit: float
    seconds: float
    """For both arms together. A pair that is precise sooner stops sooner."""
    long: bool = False
    """Long enough to hold a rare stall."""
    watch: bool = False
    """Go on with head alone until a rare stall would have shown."""
    slowdown: float = 0.0
    """Lengthen head's batches by this share, for calibration."""

    @property
    def precision(self) -> float:
        """The standard error at which a pair stops."""
        return self.limit / 3


@dataclass(frozen=True)
class Conditions:
    """How the two processes are brought to their benchmark call."""

    exclusive: bool = False
    """Only one arm's fixtures are alive at a time."""
    after: tuple[str, ...] = ()
    """Tests to run first."""
    after_all: bool = False
    """Run every earlier test first, as pytest would."""
    shared_imports: bool = True
    """Both arms may be forked from one interpreter that has imported the libraries."""
    steady_allocator: bool = False


@dataclass(frozen=True)
class PairRequest:
    base: Arm
    head: Arm
    generation: int = 0
    """A new number asks for new interpreters. Screening is 0."""
    conditions: Conditions = Conditions()
    timing: Timing | None = None
    probes: tuple[str, ...] = ()
    leak_floor: float = 0.0
    soak: bool = False
    prefer_probes: bool = False
    """A pedantic test allows a fixed number of calls, so a pair either times them or probes."""
    first_calls_apart: bool = False
    output_tolerance: float | None = None
    """With None, outputs are not compared."""

    @property
    def fresh(self) -> bool:
        """Whether the pair counts towards a conviction."""
        return self.generation > 0


@dataclass(frozen=True)
class OutputComparison:
    difference: str | None = None
    base_repeats: bool = True
    why_not: str = ""


@dataclass(frozen=True)
class ArmResult:
    outcome: Outcome
    call: Call = field(default_factory=Call)
    readings: Readings | None = None
    page_faults: float = 0.0
    """A call."""
    fastest: float = 0.0
    """Seconds a call in its fastest batch, which a cold start does not inflate."""


@dataclass(frozen=True)
class PairResult:
    base: ArmResult
    head: ArmResult
    time: Sample | None = None
    output: OutputComparison | None = None
    shared_imports: bool = False
    seconds: float = 0.0
    """What the pair took, without starting interpreters."""


class PairSource(Protocol):
    """Real processes, or a simulation of them."""

    @property
    def start_cost(self) -> float:
        """Seconds that a new generation takes to start."""

    def measure(self, requests: Sequence[PairRequest]) -> Iterator[tuple[PairRequest, PairResult]]:
        """One round, in new processes. The caller may stop early."""
