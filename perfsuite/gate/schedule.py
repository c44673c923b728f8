"""What to measure next, within the time budget."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from perfsuite.gate import explaining
from perfsuite.gate.bench import Bench, with_next
from perfsuite.gate.errand import FRESH_SECONDS, Errand
from perfsuite.gate.roster import Entry
from perfsuite.judge import trial
from perfsuite.report.progress import Step

ACCUSED = ("suspect", "hopeful")
EXPLAINING_GRACE = 60.0
"""Seconds past the budget in which regressions are still profiled."""


@dataclass
class Schedule:
    bench: Bench
    entries: Sequence[Entry]
    deadline: float
    start_cost: float
    """Seconds that a pair of fresh interpreters takes to start."""
    shards: int = 1
    show: Callable[[Step], None] = lambda step: None
    clock: Callable[[], float] = time.monotonic

    def _screen(self) -> None:
        self._run_once()
        while (screened := self._in("screening")) and self._left() > self._reserve():
            self._round(screened, fresh=False)
        for entry in self.entries:
            entry.docket.end_screening()

    def run_unconfirmed(self) -> None:
        self._screen()
        for entry in self.entries:
            entry.docket.convict_suspects()

    def run(self) -> None:
        self._screen()
        trials = [one for entry in self.entries for one in entry.trials]
        trial.share_false_alarms(trials, shards=self.shards)
        while (accused := self._in(*ACCUSED)) and self._left() > 0:
            self._round(accused, fresh=True)
        self._explain()

    def _explain(self) -> None:
        due = [e for e in self.entries if any(one.state == "regressed" for one in e.trials)]
        for done, entry in enumerate(due):
            self.show(Step("profiling", done, len(due)))
            in_time = self._left() > -EXPLAINING_GRACE
            entry.causes = (
                explaining.explain(self.bench, entry) if in_time else [explaining.NO_TIME]
            )

    def _in(self, *states: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_in(*states)]

    def _left(self) -> float:
        return self.deadline - self.clock()

    def _reserve(self) -> float:
        """Time kept for confirming suspects, once every benchmark has had its first look."""
        suspects = self._in("suspect")
        waiting = any(one.pairs < trial.FIRST_LOOK for one in self._in("screening"))
        if not suspects or waiting:
            return 0.0
        pairs = trial.fewest_to_convict(trial.FALSE_ALARMS / self.shards / len(suspects)) + 3
        return pairs * (self.start_cost + sum(entry.cost + FRESH_SECONDS for entry in suspects))

    def _run_once(self) -> None:
        """Tests that cannot be compared. Base's outcome matters only where head did not pass."""
        bench = self.bench
        for side in (bench.head, bench.base):
            due = [
                entry
                for entry in self.entries
                if not entry.comparable
                and entry.outcomes[side.name].status == "unknown"
                and (side is bench.head or entry.outcomes["head"].status in ("failed", "skipped"))
            ]
            for done, (entry, following) in enumerate(with_next(due)):
                if self._left() <= 0:
                    break
                self.show(Step(f"testing {side.name}", done, len(due), None, self._left()))
                entry.is_benchmark |= bench.once(side, entry, following).status == "measured"
            side.end_runner()

    def _forecast(self, entries: Sequence[Entry], *, fresh: bool) -> float:
        pairs = [
            max((t.pairs_to_next_look for t in entry.trials if t.wants(fresh=fresh)), default=1)
            for entry in entries
        ]
        starts = max(pairs) * self.start_cost if fresh or not self.bench.forks else 0
        return starts + sum(count * entry.cost for count, entry in zip(pairs, entries, strict=True))

    def _round(self, entries: Sequence[Entry], *, fresh: bool) -> None:
        """One more pair for each, so none gets a second look before all have had a first."""
        bench = self.bench
        if fresh or any(entry.pairs for entry in entries):
            bench.renew(fresh=fresh)
        stage = "confirming" if fresh else "screening"
        forecast_end = self.clock() + self._forecast(entries, fresh=fresh)

        def proceed() -> bool:
            done = sum(not entry.is_in("screening", *ACCUSED) for entry in self.entries)
            expected = max(0.0, forecast_end - self.clock())
            self.show(Step(stage, done, len(self.entries), expected, self._left()))
            return self._left() > 0

        for entry, following in with_next([entry for entry in entries if not entry.exclusive]):
            if not proceed():
                return
            started = self.clock()
            # A verdict that can fail the run owes nothing to the benchmarks before it.
            isolated = fresh and bench.forks
            failure = bench.together(Errand(entry, fresh=fresh), None if isolated else following)
            entry.cost = max(0.0, self.clock() - started - (self.start_cost if fresh else 0))
            if isolated:
                bench.end_runners()
            if failure:
                entry.exclusive, entry.doubt = True, failure
        alone = [entry for entry in entries if entry.exclusive]
        for group in [[entry] for entry in alone] if bench.forks or not alone else [alone]:
            if not proceed():
                return
            bench.apart([Errand(entry, fresh=fresh) for entry in group])
