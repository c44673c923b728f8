"""Every message between the gate and a worker. Each is one line of JSON.

The gate sends a command and waits for its reply.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from json import dumps, loads
from typing import Any, Literal, Union

from . import observations
from .observations import BuiltModel, Fact, ModelCall, Pipeline, Place, Stack

TAG = "__message__"
NO_PYTEST = 69
"""The exit status of a worker whose interpreter cannot import pytest."""

SIDES_MEET = 75
"""The exit status of a worker that would write outside its copy, as the other side does."""

Status = Literal["measured", "passed", "failed", "skipped", "absent", "unknown"]
Readings = Mapping[str, Union[float, str]]
"""By metric, its value or the reason why there is none."""
LEAK_FLOOR = "leak.floor"
"""The reading that says how small a leak counts for this call."""


@dataclass(frozen=True)
class Outcome:
    """How a test ended. `passed` means that it did so without a benchmark call."""

    status: Status = "unknown"
    reason: str = ""
    detail: str = ""


@dataclass(frozen=True)
class Watch:
    """What to look out for while tests run. Paths are relative to the side's tree."""

    traced: Sequence[str] = ()
    """The Python files whose functions are noted when they run."""
    files: Sequence[str] = ()
    """The files that are noted when they are opened."""


@dataclass(frozen=True)
class Trace:
    """What a test, or the import of the tests, ran and read."""

    functions: Sequence[tuple[str, int]] = ()
    """The path and first line of each."""
    opened: Sequence[str] = ()
    incomplete: str = ""
    """Why it may have run other functions too."""
    unwatched: Sequence[str] = ()
    """The files that it may have opened unseen."""


@dataclass(frozen=True)
class Cost:
    """Of one step of starting up."""

    seconds: float = 0.0
    memory: float = 0.0
    """Bytes that stayed resident."""

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.seconds + other.seconds, self.memory + other.memory)

    def __sub__(self, other: Cost) -> Cost:
        return Cost(self.seconds - other.seconds, self.memory - other.memory)


@dataclass(frozen=True)
class Startup:
    """What a session spent on collecting, or a test on getting to the end of its first call."""

    imports: Cost = Cost()
    set_up: Cost = Cost()
    """Fixtures and the test's own lines. Their imports are apart only if the job times imports."""
    first_call: Cost = Cost()
    own_lines: Cost = Cost()
    """The part of `set_up` that is no fixture's."""
    modules: Mapping[str, Cost] = field(default_factory=dict)
    """The imports of each of the project's modules, and of each other package, by itself."""


@dataclass(frozen=True)
class Instrumented:
    """A function of the project's that reports its calls."""

    path: str
    line: int
    """Its first, with decorators."""
    name: str
    """The same on both sides."""
    is_timed: bool = True
    """Otherwise it only reports who called it."""


@dataclass(frozen=True)
class FunctionTimes:
    """The times of one ordinary test."""

    seconds: float = 0.0
    """This is all of it, with its fixtures and its queued work."""
    effort: float = 0.0
    """This is the processor time of it and its children, up to `seconds`."""
    whole: float = 0.0
    """Imports and garbage collections are neither in this, nor in the functions' times."""
    inside: Mapping[str, float] = field(default_factory=dict)
    """By timed function, the seconds for which it was the innermost of them."""
    ran: Sequence[str] = ()
    callers: Sequence[Sequence[tuple[str, int]]] = ()
    """For work that no timed function covered, the project's frames, the innermost first."""
    pipelines: Sequence[Pipeline] = ()
    kernel: float = 0.0
    """This is the processor time that the kernel spent for it and its children."""
    memory: int = 0
    """It took at most so many bytes from the system."""
    fixtures: float = 0.0
    """This is the part of `seconds` that went on setting up and tearing down."""


def places_of(tests: Iterable[str]) -> dict[str, str]:
    """By id, a name for each case of a test that does not depend on its parameters."""
    cases: dict[str, list[str]] = {}
    for test in tests:
        path, _, name = test.partition("::")
        cases.setdefault(f"{path}::{name.partition('[')[0]}", []).append(test)
    return {t: f"{name}\0{n}" for name, own in cases.items() for n, t in enumerate(own)}


@dataclass(frozen=True)
class Job:
    """What an interpreter is started with."""

    repository: str
    tree: str
    folder: str
    cwd: str
    variables: Mapping[str, str]
    """Those in which the sides differ."""
    roots: Sequence[str]
    changed_modules: Mapping[str, str]
    args: Sequence[str]
    paths: Sequence[str]
    device: str | None
    watch: Watch | None = None
    shadowing: Sequence[str] = ()
    """The project's modules that are named like standard ones."""
    times_imports: bool = False
    outside_claim: str = ""
    """If the other side sees the same files, only the first to make this folder may write there."""

    has_view: bool = False
    """Whether all that its tests write is discarded afterwards."""
    is_beside_pytest: bool = False
    """Whether the other side is the user's own run, which this one must never disturb."""
    instrumented: Sequence[Instrumented] | None = None
    """With this, ordinary tests are timed, and so are these functions within them."""
    wanted_models: Sequence[str] | None = None
    """These are the keys of the models that will be called. With None, any may be."""

    def portable(self, text: str) -> str:
        """Name the user's checkout where `text` names this side's copy of it."""
        for spell in (str, lambda path: path.encode("unicode_escape").decode()):
            text = text.replace(spell(self.tree), spell(self.repository))
        return text


# Commands to a session.


@dataclass(frozen=True)
class End:
    """Clean up and exit."""


@dataclass(frozen=True)
class Describe:
    pass


@dataclass(frozen=True)
class Run:
    test: str
    following: str | None
    """pytest keeps the fixtures that this test shares."""
    pause: bool = False
    """Answer `Ready` at the benchmark call, and wait there."""
    as_plain: bool = False
    """Make as many calls as plain pytest would, for the state that they leave behind."""
    plain_calls: int | None = None
    """How many those are, if the sides have agreed on it."""
    in_order: bool = False
    """Later tests must find what this one leaves, even busy threads."""
    all_rounds: bool = True
    output: bool = False
    steady_allocator: bool = False
    slowdown: float = 0.0
    model: Literal["", "call", "train"] = ""
    """With this, `test` is the key of a model, which is called in this way."""


# Commands to a test that waits at its benchmark call.


@dataclass(frozen=True)
class Go:
    """Base is idle, so pytest-benchmark may time the call in pytest's own run."""


@dataclass(frozen=True)
class Batch:
    calls: int
    processor: int
    lead_in: float = 0.0
    """Seconds of untimed calls to make first."""
    wake_up: float = 0.0
    """The first call is left out of the mean, unless it takes longer than this."""


@dataclass(frozen=True)
class Probe:
    probes: Sequence[str]
    leak_floor: float
    leak_floor_per_second: float | None
    soak: float
    """Seconds for a long run that shows whether growth levels off, or 0."""
    quick: bool = False
    """Leave the allocator and the collector as they are, for the tests that follow."""


@dataclass(frozen=True)
class Profile:
    profiler: str
    metric: str
    calls: int


@dataclass(frozen=True)
class Finish:
    """Go on to the test's assertions. `Done` answers."""


# Replies.


@dataclass(frozen=True)
class Launched:
    """An interpreter's first message. What the gate started may be only its launcher."""

    pid: int


@dataclass(frozen=True)
class Loaded:
    """What was imported since the last such report."""

    packages: Sequence[str] = ()
    """The installed ones, by the name of their top level."""
    project: Mapping[str, str] = field(default_factory=dict)
    """By module, its path in the tree."""
    strays: Mapping[str, str] = field(default_factory=dict)
    """By module, a file outside the tree that may be the project's."""


@dataclass(frozen=True)
class CollectedTest:
    id: str
    is_benchmark: bool
    marker: Mapping[str, Any]
    fingerprint: str
    path: str
    line: int
    parameters: Mapping[str, str] = field(default_factory=dict)
    """By name, a label for the value."""
    asks_by_name: bool = False
    """Whether it takes `request`, through which it may get a benchmark fixture."""
    case: str = ""
    """Its id, with the values of parameters that pytest only numbers, such as paths."""


@dataclass(frozen=True)
class Collected:
    tests: Sequence[CollectedTest] = ()
    problems: Mapping[str, Outcome] = field(default_factory=dict)
    """Files and folders that failed or were skipped whole."""
    options: Sequence[str] = ()
    """pytest's arguments, without paths and without those that compare with a saved run."""
    unmatched: Sequence[str] = ()
    loaded: Loaded = Loaded()
    trace: Trace | None = None
    startup: Startup = Startup()
    uses: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By file of benchmarks, the project's modules and the other packages that it needs."""
    problems_without_benchmarks: Sequence[str] = ()
    has_own_marker: bool = False
    """Whether the project declares a `perf` marker itself."""
    models: Sequence[BuiltModel] = ()


@dataclass(frozen=True)
class Described:
    environment: dict[str, Any]
    used_packages: Sequence[str] = ()


@dataclass(frozen=True)
class Ready:
    cost: float
    """Seconds that the gate waits for one call."""
    rounds: int | None
    """How many more calls a pedantic test allows."""
    room: int
    """How many calls fit before a leak could do harm."""
    waits_on_background: bool = False
    plain_calls: int = 0
    """How many calls plain pytest would time."""
    early: Sequence[Timed] = ()
    """The batches of the warm-up whose calls plain pytest would have timed."""
    trace: Trace | None = None
    """Of the test so far."""
    effort: float = 1.0
    """Less for a benchmark that plain pytest would give only a moment."""
    is_timed: bool = False
    """Whether pytest-benchmark itself has just timed it. `early` then holds all its rounds."""


@dataclass(frozen=True)
class Timed:
    """A batch. Amounts are for one call."""

    seconds: float
    """On the test's timer."""
    cost: float
    room: int = 10**9
    cpu: float | None = None
    """Of all threads. None if the timer is not the wall clock, or there are child processes."""
    waited: bool = True
    """Whether the calling thread ever gave up its processor."""
    calls: int = 1
    device_wait: float = 0.0
    """The part of `seconds` that came after the last call had returned."""
    faults: float = 0.0
    kernel_share: float = 0.0
    """The share of its processor time that the kernel spent, as on those page faults."""
    busy_meanwhile: float = 0.0
    """The processors that this side kept busy while it waited for this turn."""
    uses_threads: bool = False


@dataclass(frozen=True)
class Probed:
    readings: Readings


WHOLE_CALL = ""
"""The row of a profile of time that holds the call itself, as slow as the profiler made it."""


@dataclass(frozen=True)
class Profiled:
    places: Mapping[str, Place]
    stacks: Sequence[Stack] = ()
    facts: Sequence[Fact] = ()


@dataclass(frozen=True)
class Floats:
    """An array in an output's file."""

    code: str
    offset: int
    count: int
    half_precision: bool


@dataclass(frozen=True)
class OutputPart:
    name: str
    form: str
    digest: str
    floats: Floats | None = None


@dataclass(frozen=True)
class Output:
    parts: Sequence[OutputPart] = ()
    file: str = ""
    opaque: bool = False
    why_not: str = ""


@dataclass(frozen=True)
class Call:
    """What a test's benchmark call showed."""

    first: float = 0.0
    warm: float = 0.0
    """The time of a call at the end of the warm-up."""
    lazy: str = ""
    """What it returns, if that does its work only when it is consumed."""
    awaited: bool = False
    """Whether the worker waited for a coroutine or a device, inside the clock."""
    output: Output | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    extra_info: Mapping[str, Any] = field(default_factory=dict)
    group: str = ""
    plain_calls: int = 0
    pipelines: Sequence[Pipeline] = ()
    """Those that its first call read."""


@dataclass(frozen=True)
class Done:
    outcome: Outcome
    call: Call | None = None
    spoiled: bool = False
    """The test left busy threads or much memory behind, so the interpreter should be replaced."""
    loaded: Loaded = Loaded()
    trace: Trace | None = None
    startup: Startup = Startup()
    times: FunctionTimes | None = None
    models: Sequence[BuiltModel] = ()
    """The test has built these."""
    unobserved: Sequence[str] = ()
    model: ModelCall | None = None
    """This answers a `Run` of a model."""


Command = Union[End, Describe, Run, Go, Batch, Probe, Profile, Finish]
Reply = Union[Launched, Collected, Described, Ready, Timed, Probed, Profiled, Done]


def _as_json(value: Any) -> Any:
    modules = (__name__, observations.__name__)
    is_message = is_dataclass(value) and type(value).__module__ in modules
    return {TAG: type(value).__name__, **vars(value)} if is_message else repr(value)


def _from_json(fields: dict[str, Any]) -> Any:
    if (name := fields.pop(TAG, None)) is None:
        return fields
    return (globals().get(name) or getattr(observations, name))(**fields)


def encode(message: object) -> bytes:
    # The first newline ends whatever a wrapper of the interpreter has printed.
    return f"\n{dumps(message, default=_as_json, skipkeys=True)}\n".encode()


def decode(line: bytes) -> Any:
    return loads(line, object_hook=_from_json)
