"""The tests of both sides, matched by id, with what has been learnt about each."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from perfsuite.gate.outputs import Outputs
from perfsuite.judge.docket import Docket
from perfsuite.judge.trial import Trial
from perfsuite.judge.verdicts import Outcome
from perfsuite.results.gate_result import Cause, Shard
from perfsuite.settings import Settings, readable_marker

Test = Mapping[str, Any]


@dataclass
class Entry:
    id: str
    chosen: Settings
    is_benchmark: bool = True
    exclusive: bool = False
    edited: bool = False
    path: str = ""
    line: int = 0
    outcomes: dict[str, Outcome] = field(
        default_factory=lambda: {"base": Outcome(), "head": Outcome()}
    )
    said: dict[str, Any] = field(default_factory=dict)
    """The test's parameters and `extra_info`, on head."""
    pairs: int = 0
    cost: float = 1.0
    """Seconds that its last pair took, fixtures included."""
    doubt: str = ""
    """How it failed beside the other side, if it then passed alone."""
    causes: list[Cause] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.docket = Docket(self.chosen)
        self.time = self.docket.time
        self.outputs = Outputs(self.docket.output, self.chosen.tolerance)

    @property
    def comparable(self) -> bool:
        statuses = {outcome.status for outcome in self.outcomes.values()}
        return self.is_benchmark and statuses <= {"unknown", "measured"}

    @property
    def trials(self) -> list[Trial]:
        return list(self.docket.trials.values()) if self.comparable else []

    def is_in(self, *states: str) -> bool:
        return self.comparable and self.docket.is_in(*states)


@dataclass(frozen=True)
class Catalogue:
    """One side's collection. A problem is a file or folder that failed or was skipped whole."""

    tests: Mapping[str, Test]
    problems: Mapping[str, Outcome]
    settings: Settings

    @classmethod
    def read(cls, message: Mapping[str, Any], chosen: Settings) -> "Catalogue":
        problems = {
            one["id"]: Outcome(one["status"], one["reason"], one["detail"])
            for one in message["problems"]
        }
        return cls({test["id"]: test for test in message["tests"]}, problems, chosen)

    def _holder(self, test_id: str) -> str | None:
        for place in self.problems:
            if place in ("", ".", test_id) or test_id.startswith((f"{place}::", f"{place}/")):
                return place
        return None

    def outcome(self, test_id: str) -> Outcome:
        if test_id in self.tests:
            return Outcome()
        place = self._holder(test_id)
        return Outcome("absent") if place is None else self.problems[place]

    def unexplained(self, ids: Collection[str]) -> list[str]:
        """Failures to collect that no known test lies under."""
        holders = {self._holder(test_id) for test_id in ids if test_id not in self.tests}
        failed = (place for place, outcome in self.problems.items() if outcome.status == "failed")
        return [place for place in failed if place not in holders]

    def options(self, test_id: str) -> Settings:
        marker = readable_marker(self.tests.get(test_id, {}).get("options", {}))
        marker.pop("tier", None)
        for table in ("limits", "floors"):
            marker[table] = getattr(self.settings, table) | marker.get(table, {})
        return replace(self.settings, **marker)


def _bounds(chosen: Settings) -> tuple[Any, ...]:
    return chosen.limit, chosen.limits, chosen.floors, chosen.tolerance, chosen.same_output


def _entry(test_id: str, base: Catalogue, head: Catalogue) -> Entry:
    before, after = base.tests.get(test_id, {}), head.tests.get(test_id, {})
    old, new, known = base.options(test_id), head.options(test_id), after or before
    differs = before.get("source") != after.get("source") or _bounds(old) != _bounds(new)
    return Entry(
        test_id,
        replace(old, same_output=old.same_output or new.same_output),
        is_benchmark=bool(before.get("is_benchmark") or after.get("is_benchmark")),
        exclusive=old.exclusive or new.exclusive,
        edited=bool(before and after) and differs,
        path=known.get("path", ""),
        line=known.get("line", 0),
        outcomes={"base": base.outcome(test_id), "head": head.outcome(test_id)},
    )


def match(base: Catalogue, head: Catalogue) -> list[Entry]:
    """In head's order. A test without a benchmark that head has dropped is of no interest."""
    ids = dict.fromkeys([*head.tests, *base.tests])
    entries = [_entry(test_id, base, head) for test_id in (*ids, *head.unexplained(ids))]
    return [one for one in entries if one.is_benchmark or one.outcomes["head"].status != "absent"]


def digest(entries: Collection[Entry], *source: str | None) -> str:
    words = [*map(str, source), *sorted(entry.id for entry in entries)]
    return hashlib.sha256(ascii(words).encode()).hexdigest()[:16]


def share(entries: list[Entry], shard: Shard) -> list[Entry]:
    """Dealt in order of id, benchmarks first, so every runner deals alike and evenly."""
    dealt = sorted(entries, key=lambda entry: (not entry.is_benchmark, entry.id))
    ours = {entry.id for entry in dealt[shard.index - 1 :: shard.count]}
    return [entry for entry in entries if entry.id in ours]
