"""All the metrics of one benchmark: which still want data, and what they have come to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from perfsuite.judge.sameness import Sameness
from perfsuite.judge.trial import Trial
from perfsuite.results.gate_result import Metric, Sample
from perfsuite.settings import Settings

Readings = Mapping[str, float | str]
"""By metric, one side's value or the reason why there is none."""


@dataclass(frozen=True)
class _Rule:
    limit: float | None
    floor: float
    unit: str
    exact: bool = False


_PROBED = {
    "peak_memory": _Rule(0.1, 10e6, "B"),
    "device_memory": _Rule(0.1, 10e6, "B"),
    "leak": _Rule(0.1, 5e3, "B/call"),
    "leak.threads": _Rule(0.1, 0.1, "threads/call"),
    "leak.files": _Rule(0.1, 0.1, "files/call"),
    "traces": _Rule(0.0, 0.2, "/call", exact=True),
    "graph_nodes": _Rule(0.0, 0.2, "/call", exact=True),
}
_FIRST_CALL = _Rule(None, 0.05, "s")
_COUNT = _Rule(0.01, 0.0, "", exact=True)
_RESERVED = (*_PROBED, "time", "first_call", "output")
_LEAKS = ("leak", "leak.threads", "leak.files")
_GRAVITY = ("regressed", "inconclusive", "improved", "passed", "skipped")
NOTABLE_FIRST_CALL = 0.25


class Docket:
    def __init__(self, chosen: Settings) -> None:
        self._chosen = chosen
        self.time = Trial(chosen.limit)
        self.output = Sameness(chosen.same_output)
        self.trials = {"time": self.time}
        self._first_calls: list[Sample] = []
        self._soaked = False
        for name, rule in (*_PROBED.items(), ("first_call", _FIRST_CALL)):
            self._open(name, rule)

    def _open(self, name: str, rule: _Rule) -> None:
        limit = self._chosen.limits.get("leak" if name in _LEAKS else name, rule.limit)
        if limit is not None and name not in self.trials:
            floor = self._chosen.floors.get(name, rule.floor)
            self.trials[name] = Trial(limit, rule.unit, floor=floor, exact=rule.exact)

    def wanted(self, *, fresh: bool) -> set[str]:
        return {name for name, trial in self.trials.items() if trial.wants(fresh=fresh)}

    @property
    def _cases(self) -> list[Trial | Sameness]:
        return [*self.trials.values(), self.output]

    def is_in(self, *states: str) -> bool:
        return any(one.state in states for one in self._cases)

    def wants_probe(self, *, fresh: bool) -> bool:
        return not self.wanted(fresh=fresh).isdisjoint(_PROBED)

    def leak_floor(self, *, fresh: bool) -> float | None:
        """None once leaks need no more watching."""
        return self.trials["leak"].floor if self.wanted(fresh=fresh) & set(_LEAKS) else None

    @property
    def wants_soak(self) -> bool:
        """Once head has seemed to leak, one long run shows whether it levels off."""
        open_leaks = (self.trials[name] for name in _LEAKS if name in self.trials)
        return not self._soaked and any(
            trial.state in ("screening", "suspect") and any(map(trial.is_past_limit, trial.samples))
            for trial in open_leaks
        )

    def _add(self, name: str, base: float | str, head: float | str, *, fresh: bool) -> None:
        if not (trial := self.trials.get(name)) or not trial.wants(fresh=fresh):
            return
        if isinstance(base, str) or isinstance(head, str):
            trial.state, trial.reason = "skipped", base if isinstance(base, str) else str(head)
        else:
            trial.add(Sample(max(0.0, base), max(0.0, head), fresh))

    def add_probes(self, base: Readings, head: Readings, *, fresh: bool, soak: bool) -> None:
        for name in _PROBED:
            self._add(name, base.get(name, ""), head.get(name, ""), fresh=fresh)
        self._soaked |= soak
        for trial in (self.trials[name] for name in _LEAKS if soak and name in self.trials):
            last, seemed = trial.samples[-1:], any(map(trial.is_past_limit, trial.samples))
            if trial.wants(fresh=fresh) and seemed and not trial.is_past_limit(last[0]):
                trial.state, trial.samples = "passed", last

    def add_counts(self, base: Readings, head: Readings, *, fresh: bool) -> None:
        declared = {f"count.{n}" if n in _RESERVED else n: n for n in {**base, **head}}
        for name in () if fresh else declared:
            self._open(name, replace(_COUNT, unit="B" if "bytes" in name else ""))
        missing = "only one side declares it"
        for name in self.trials.keys() - _RESERVED:
            own = declared.get(name, name)
            self._add(name, base.get(own, missing), head.get(own, missing), fresh=fresh)

    def add_first_calls(self, base: float, head: float, *, fresh: bool) -> None:
        self._add("first_call", base, head, fresh=fresh)
        if not fresh:
            self._first_calls.append(Sample(base, head))

    def end_screening(self) -> None:
        for one in self._cases:
            one.end_screening()

    def convict_suspects(self) -> None:
        for one in self._cases:
            one.state = "regressed" if one.state == "suspect" else one.state

    def _reported_first_call(self) -> Metric:
        trial = Trial(NOTABLE_FIRST_CALL, samples=self._first_calls, floor=_FIRST_CALL.floor)
        notable = len(trial.samples) > 2 and all(map(trial.is_past_limit, trial.samples))
        return replace(trial.metric(), verdict="changed" if notable else "passed", limit=None)

    def metrics(self) -> dict[str, Metric]:
        if not any(trial.samples for trial in self.trials.values()):
            return {"time": self.time.metric()}
        found = {
            name: trial.metric()
            for name, trial in self.trials.items()
            if trial.samples or (trial.state == "skipped" and trial.reason)
        }
        for name in self.wanted(fresh=False) | {"time"}:
            found.setdefault(name, self.trials[name].metric())
        if leaks := [found.pop(name) for name in _LEAKS if name in found]:
            found["leak"] = min(leaks, key=lambda metric: _GRAVITY.index(metric.verdict))
        if self._first_calls:
            found.setdefault("first_call", self._reported_first_call())
        return found | {"output": self.output.metric()}
