"""One benchmark as an item: its goals, what its next pair is to do, and what that pair showed."""

from collections.abc import Sequence
from dataclasses import replace

from perfsuite.agent import protocol
from perfsuite.common import metrics, thresholds
from perfsuite.common.metrics import MetricSpec
from perfsuite.common.settings import spec_for
from perfsuite.gate.experiments.benchmarks import pair, turns
from perfsuite.gate.experiments.benchmarks.output_files import OutputFiles
from perfsuite.gate.judge.causes import Profiles
from perfsuite.gate.judge.goals import Goal, Row
from perfsuite.gate.judge.item import Item, Reading
from perfsuite.gate.judge.output_check import OutputCheck
from perfsuite.gate.judge.rule import Decision
from perfsuite.gate.results.gate_result import Sample
from perfsuite.gate.sides.selection import SelectedTest

_TIME = metrics.BY_NAME["time"]
SHORTEST_SOAK_SECONDS = 5.0
"""The first long run for a leak is this short, so it may clear the leak but not confirm it."""


class BenchmarkItem(Item):
    def __init__(self, test: SelectedTest, outputs: OutputFiles) -> None:
        super().__init__(test.id, (), OutputCheck(test.settings.same_output), owes_order=True)
        self.settings, self._outputs = test.settings, outputs
        self.is_accepted = any(acceptance.covers(test.id) for acceptance in test.settings.accept)
        self.time_profiles: Profiles | None = None
        """They are taken in the pair that decides a regression."""
        self._soaks = 0
        self.set_reach(is_reached=True)

    def _goal(self, spec: MetricSpec, *, is_reached: bool, affordable: int) -> Goal:
        chosen = spec_for(spec, self.settings)
        if spec.exact:
            return Goal(chosen, Row.COUNT)
        if spec.probe:
            return Goal(chosen, Row.REACHED_MEMORY if is_reached else Row.OTHER_MEMORY)
        if spec is not _TIME:
            return Goal(chosen, Row.STARTUP)
        if is_reached:
            return Goal(chosen, Row.REACHED_BENCHMARK, affordable)
        return Goal(chosen, Row.OTHER_BENCHMARK)

    def set_reach(self, *, is_reached: bool, affordable: int = 1) -> None:
        """Reach only picks the rows."""
        for spec in metrics.TABLE:
            self.aim(self._goal(spec, is_reached=is_reached, affordable=affordable))

    @property
    def may_steady_allocator(self) -> bool:
        """Page faults differ by chance between processes, but they can be a real slowdown too.

        So they are left alone in the interpreters that a pass needs, and for as long as only head
        has been the slower.
        """
        time = self.series["time"]
        values = [(time.goal.log_ratio(s.base, s.head), s.in_order) for s in time.samples]
        is_slower = any(value > time.goal.limit for value, in_order in values if not in_order)
        is_chance = any(value < -time.goal.limit for value, _ in values)
        return len(values) >= time.goal.interpreters and (is_chance or not is_slower)

    @property
    def is_timed(self) -> bool:
        """Whether a verdict on its time is still to come."""
        return any(s.goal.spec.name in ("time", metrics.DISPATCH.name) for s in self.open_series)

    def timing(self, *, in_order: bool) -> turns.Timing | None:
        """In order it is always timed, since later tests must find what its calls leave."""
        if not (self.is_timed or in_order):
            return None
        time = self.series["time"]
        return turns.Timing(
            time.goal.bound,
            in_order or time.needs_many_calls,
            lambda sample: (
                time.after(replace(sample, in_order=in_order)).by_rule is not Decision.UNDECIDED
            ),
        )

    def probe(self, *, in_order: bool, soak: float) -> protocol.Probe | None:
        """A precise probe tunes the allocator, so it waits for the last interpreter that is due."""
        wanted = [series for series in self.open_series if series.goal.spec.probe]
        time = self.series["time"]
        is_early = time.is_open and self.pairs + 1 < time.goal.interpreters and not in_order
        if not wanted or (is_early and all(s.samples and not s.is_suspect for s in wanted)):
            return None
        per_second = None if "leak" in self.settings.floors else thresholds.LEAK_FLOOR_PER_SECOND
        soak *= any(s.has_levelled_off or (s.needs_long_run and len(s.samples) > 1) for s in wanted)
        return protocol.Probe(
            tuple(dict.fromkeys(str(series.goal.spec.probe) for series in wanted)),
            spec_for(metrics.BY_NAME["leak"], self.settings).floor,
            per_second,
            soak if self._soaks else min(soak, SHORTEST_SOAK_SECONDS),
            quick=in_order,
        )

    def _note_goals(self, halves: Sequence[pair.Half]) -> None:
        """These depend on the test: its counts, its use of a device and its floor for a leak."""
        for name in {name for half in halves for name in pair.declared_counts(half)}:
            self.aim(Goal(spec_for(metrics.declared_count(name), self.settings), Row.COUNT))
        if turns.has_device([half.calls for half in halves if half.calls]):
            spec = spec_for(metrics.DISPATCH, self.settings)
            limit = None if spec.limit is None else max(spec.limit, self.settings.limit)
            self.aim(Goal(replace(spec, limit=limit), Row.DISPATCH))
        floors = [(half.readings or {}).get(protocol.LEAK_FLOOR) for half in halves]
        if known := [floor for floor in floors if isinstance(floor, int | float)]:
            goal = self.series["leak"].goal
            finest = min(goal.spec.floor, max(known))  # A coarser reading clears no finer one.
            self.aim(replace(goal, spec=replace(goal.spec, floor=finest)))

    def record(self, reading: Reading) -> None:
        super().record(reading)
        if self.series["time"].decision is Decision.REGRESSED:
            self.series.pop(metrics.DISPATCH.name, None)  # It is a part of that time.

    def reading(
        self,
        halves: Sequence[pair.Half],
        probe: protocol.Probe | None,
        *,
        in_order: bool,
        apart: bool,
    ) -> Reading:
        self._note_goals(halves)
        base, head = halves
        outputs = [half.done.call.output for half in halves if half.done.call]
        compared = None
        if len(outputs) == 2 and outputs[0] and outputs[1]:
            compared = self._outputs.compare(
                self.id, outputs[0], outputs[1], self.settings.tolerance
            )
        found = dict(pair.samples(base, head, probe))
        self._soaks += bool(probe and probe.soak)
        for name, read in found.items() if probe and probe.soak and self._soaks == 1 else ():
            goal = self.series[name].goal if name in self.series else None
            if goal and goal.spec.may_level_off and isinstance(read, Sample):
                found[name] = replace(read, long=goal.log_ratio(read.base, read.head) < goal.limit)
        return Reading(found, (base.done.outcome, head.done.outcome), compared, in_order, apart)
