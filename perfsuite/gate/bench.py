"""Both sides together: runs a test on them, as a pair or one side at a time."""

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from perfsuite.gate import pair
from perfsuite.gate.roster import Entry
from perfsuite.gate.side import EndedError, Side
from perfsuite.judge.verdicts import Outcome


def _batch(side: Side) -> pair.Batch:
    def run(calls: int) -> tuple[float, float]:
        answer = side.ask("batch", calls=calls)
        return answer["seconds"], answer["cost"]

    return run


def _pace(*ready: dict[str, Any]) -> pair.Pace:
    rounds = [one["rounds"] for one in ready if one["rounds"] is not None]
    return pair.Pace(max(one["cost"] for one in ready), min(rounds, default=None))


def with_next(entries: Sequence[Entry]) -> Iterator[tuple[Entry, str | None]]:
    """pytest keeps the fixtures that the next test shares."""
    return zip(entries, [*(entry.id for entry in entries[1:]), None], strict=False)


class Bench:
    def __init__(self, base: Side, head: Side, *, exclusive: bool = False) -> None:
        self.base, self.head, self.sides = base, head, (base, head)
        self._exclusive = exclusive
        self._rng = random.Random()
        self._reseed()

    @property
    def forks(self) -> bool:
        return self.base.forks and self.head.forks

    def _reseed(self) -> None:
        self.base.seed = self.head.seed = self._rng.randrange(1, 2**32)

    def _shuffled(self) -> list[Side]:
        return self._rng.sample(self.sides, 2)

    def _start(self) -> None:
        """Both import at once, and neither is timed until the other has finished."""
        if self._exclusive and not self.forks:
            return
        for side in self._shuffled():
            side.start()
            side.preload()
        for side in self.sides:
            side.settle()

    def end_runners(self) -> None:
        for side in self.sides:
            side.end_runner()

    def renew(self, *, fresh: bool) -> None:
        """The next pair gets new processes: forks, or if `fresh` or need be, new interpreters."""
        self.end_runners()
        if fresh or not self.forks:
            for side in self.sides:
                side.stop()
            self._reseed()

    def once(self, side: Side, entry: Entry, following: str | None) -> Outcome:
        """Run a test without timing it."""
        side.begin(entry.id, following)
        entry.outcomes[side.name] = outcome = side.outcome()
        self._remember(side, entry)
        return outcome

    def _remember(self, side: Side, entry: Entry) -> None:
        if side is self.head and side.last:
            entry.said = {key: side.last.get(key, {}) for key in ("params", "extra_info")}
        if entry.is_benchmark:
            side.describe()

    def together(self, entry: Entry, following: str | None, plan: pair.Plan) -> str | None:
        """Measure a pair. If a side failed, return why and record nothing: it may be no fault."""
        self._start()
        for side in self._shuffled():
            side.begin(entry.id, following)
        ready, sample = [], None
        for side in self.sides:
            with suppress(EndedError):
                ready.append(side.answer())
        if len(ready) == 2:
            with suppress(EndedError):
                base, head = map(_batch, self.sides)
                sample = pair.alternate(base, head, _pace(*ready), plan, self._rng)
        for side in self.sides:
            side.finish()
        outcomes = {side.name: side.outcome() for side in self.sides}
        for name, outcome in outcomes.items():
            if outcome.status == "failed":
                return outcome.told(name)
        entry.outcomes = outcomes
        for side in self.sides:
            self._remember(side, entry)
        if sample and entry.comparable:
            entry.time.add(sample)
        return None

    def apart(self, entries: Sequence[Entry], plans: Sequence[pair.Plan]) -> None:
        """Measure a pair of each, with only one side's fixtures alive at a time."""
        times: dict[tuple[str, str], list[float]] = {}
        outcomes: dict[tuple[str, str], Outcome] = {}
        paces: dict[str, pair.Pace] = {}
        self.end_runners()
        self._start()
        for side in self._shuffled():
            for (entry, following), plan in zip(with_next(entries), plans, strict=True):
                side.begin(entry.id, following, whole=True)
                with suppress(EndedError):
                    paces[entry.id] = pace = _pace(side.answer())
                    times[entry.id, side.name] = pair.solo(_batch(side), pace, plan)
                side.finish()
                outcomes[entry.id, side.name] = side.outcome()
                self._remember(side, entry)
            side.end_runner()
        for entry, plan in zip(entries, plans, strict=True):
            entry.outcomes = {side.name: outcomes[entry.id, side.name] for side in self.sides}
            if entry.comparable:
                base, head = times[entry.id, "base"], times[entry.id, "head"]
                entry.time.add(pair.joined(base, head, paces[entry.id], plan))
