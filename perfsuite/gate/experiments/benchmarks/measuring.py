"""What happens at each test of one walk: it gives a pair, or runs for the state that it leaves."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from perfsuite.agent import protocol
from perfsuite.gate.checkout.sources import NAMES
from perfsuite.gate.experiments.benchmarks import pair, profiling, turns
from perfsuite.gate.experiments.benchmarks.benchmark import SHORTEST_SOAK_SECONDS, BenchmarkItem
from perfsuite.gate.judge.item import Item, Reading
from perfsuite.gate.judge.rule import Decision
from perfsuite.gate.setting import Setting
from perfsuite.gate.sides.retrying import Runs
from perfsuite.gate.sides.walk import Sides, Turn

LONGEST_SOAK_SECONDS = 40.0
Readings = Iterator[tuple[Item, Reading]]


def run_plainly(sides: Sides, arms: Sequence[Turn], earlier: Runs) -> list[protocol.Done]:
    """A benchmark that is not measured still makes as many calls as it did `earlier`."""
    calls = (earlier[side].get(arms[0].test) for side in NAMES)
    counts = [done.call.plain_calls if done and done.call else 0 for done in calls]
    return sides.run(arms, as_plain=True, plain_calls=turns.common_count(counts))


@dataclass
class Measuring:
    setting: Setting
    sides: Sides
    items: Mapping[str, BenchmarkItem]
    in_order: Collection[str]
    """These tests follow all their earlier ones."""
    earlier: Runs
    on_end: Callable[[Sequence[Turn], Sequence[protocol.Done]], None]
    is_reached: Callable[[Sequence[protocol.Trace | None]], bool] | None = None
    """It is given in the pass, where a benchmark's trace chooses its goals."""
    _halves: dict[str, dict[str, pair.Half]] = field(default_factory=lambda: defaultdict(dict))

    def _measure(
        self, item: BenchmarkItem, arms: Sequence[Turn]
    ) -> tuple[list[pair.Half], protocol.Probe | None]:
        setting, in_order = self.setting, item.id in self.in_order
        ready = pair.start(
            arms,
            # After the pass, a warm-up whose calls count must not be slowed by the other side's.
            in_turn=(in_order or item.series["first_call"].is_open) and not self.is_reached,
            slowdown=2 * item.settings.limit * setting.request.execution.slowed,
            in_order=in_order,
            steady_allocator=item.may_steady_allocator and not in_order,
            all_rounds=in_order or len(arms) == 1,
            output=bool(item.output and item.output.is_open),
        )
        if ready and self.is_reached:
            item.set_reach(is_reached=self.is_reached([side.trace for side in ready]))
        soak = min(LONGEST_SOAK_SECONDS, setting.settings.timeout / 3)
        soak = min(soak, max(SHORTEST_SOAK_SECONDS, setting.budget.left() / 10))
        timing, probe = item.timing(in_order=in_order), item.probe(in_order=in_order, soak=soak)
        if ready and timing and probe and any(side.rounds is not None for side in ready):
            # A pedantic test allows only so many calls, so a pair either times them or probes.
            is_timed = item.is_timed and (in_order or item.pairs % 2 == 0)
            timing, probe = (timing, None) if is_timed else (None, probe)

        def profile_if_slower(calls: Sequence[turns.Calls]) -> None:
            """The pair that decides a regression saves it a round of its own."""
            time, judging = item.series["time"], setting.request.judging
            if ready and len(calls) == 2 and time.is_open and judging.confirm and not in_order:
                is_slower = time.after(turns.sample(calls)).decision is Decision.REGRESSED
                if is_slower and all(side.rounds is None for side in ready):
                    seconds = setting.budget.left() / len(self.items)
                    base, head = profiling.take(item, [time.goal.spec], arms, ready, seconds)
                    item.time_profiles = base, head

        halves = pair.measure(
            arms, ready, timing, probe, probes_if_huge=item.is_accepted, on_timed=profile_if_slower
        )
        return halves, probe

    def visit(self, arms: Sequence[Turn]) -> Readings:
        if not (item := self.items.get(test := arms[0].test)):
            self.on_end(arms, run_plainly(self.sides, arms, self.earlier))
            return
        found, probe = self._measure(item, arms)
        self.on_end(arms, [half.done for half in found])
        self._halves[test] |= {arm.side.name: half for arm, half in zip(arms, found, strict=True)}
        if len(self._halves[test]) == 2:
            both = list(map(self._halves.pop(test).__getitem__, NAMES))
            in_order, apart = test in self.in_order, self.sides.is_apart
            yield item, item.reading(both, probe, in_order=in_order, apart=apart)
