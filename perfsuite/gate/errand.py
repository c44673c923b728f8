"""What one pair must find out about a benchmark, and what it found."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from perfsuite.gate.pair import Pace, Plan
from perfsuite.gate.roster import Entry
from perfsuite.gate.side import EndedError, Side
from perfsuite.results.gate_result import Sample

FRESH_SECONDS = 1.5
MAX_SOAK_SECONDS = 40.0


def _plan(entry: Entry, *, fresh: bool) -> Plan:
    """A benchmark that is still undecided is a noisy one, so its pairs get longer."""
    pairs = len(entry.time.samples)
    seconds = FRESH_SECONDS if fresh else min(FRESH_SECONDS, 0.5 + 0.1 * pairs)
    long = entry.time.stalls if fresh else entry.time.needs_long_pair
    return Plan(entry.time.limit, seconds, fresh, long, watch=not pairs)


def _counts(said: Mapping[str, Any]) -> dict[str, float]:
    counts = said.get("extra_info", {}).get("counts")
    named = counts.items() if isinstance(counts, dict) else ()
    return {name: value for name, value in named if isinstance(value, int | float)}


class Errand:
    def __init__(self, entry: Entry, *, fresh: bool) -> None:
        self.entry, self._fresh = entry, fresh
        self.plan = _plan(entry, fresh=fresh)
        docket = entry.docket
        self.output = docket.output.wants(fresh=fresh)
        self.one_by_one = "first_call" in docket.wanted(fresh=fresh)
        self._soak = docket.wants_soak
        self.sample: Sample | None = None
        self.said: dict[str, Mapping[str, Any]] = {}
        """Each side's words at the end of the test."""
        self._readings: dict[str, Mapping[str, Any]] = {}

    def _probes(self, pace: Pace) -> bool:
        """Pedantic's rounds serve one purpose a pair: probes get every other one, or the rest."""
        docket, fresh = self.entry.docket, self._fresh
        if pace.rounds is not None and self.entry.time.wants(fresh=fresh):
            return docket.wants_probe(fresh=fresh) and self.entry.pairs % 2 == 1
        return docket.wants_probe(fresh=fresh)

    def times(self, pace: Pace) -> bool:
        taken = pace.rounds is not None and self._probes(pace)
        return self.entry.time.wants(fresh=self._fresh) and not taken

    def probe(self, sides: Sequence[Side], pace: Pace) -> None:
        """All at once, since nothing is timed."""
        if not self._probes(pace):
            return
        floor = self.entry.docket.leak_floor(fresh=self._fresh)
        for side in sides:
            soak = min(MAX_SOAK_SECONDS, side.launch.timeout / 3) if self._soak else 0
            side.tell("probe", floor=floor, soak=soak)
        for side in sides:
            with suppress(EndedError):
                self._readings[side.name] = side.answer()["readings"]

    def record(self) -> None:
        entry, docket, fresh = self.entry, self.entry.docket, self._fresh
        if not entry.comparable:
            return
        entry.pairs += 1
        base, head = self.said["base"], self.said["head"]
        if self.sample:
            entry.time.add(self.sample)
        if len(readings := self._readings) == 2:
            docket.add_probes(readings["base"], readings["head"], fresh=fresh, soak=self._soak)
        docket.add_counts(_counts(base), _counts(head), fresh=fresh)
        docket.add_first_calls(base["first_call"], head["first_call"], fresh=fresh)
        if self.output:
            entry.outputs.add(base["output"], head["output"], fresh=fresh)
