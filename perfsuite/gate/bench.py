"""Both sides together: runs a test on them, as a pair or one side at a time."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from perfsuite.gate import pair
from perfsuite.gate.errand import Errand
from perfsuite.gate.roster import Entry
from perfsuite.gate.side import EndedError, Side
from perfsuite.judge.verdicts import Outcome


def _batch(side: Side, processor: int) -> pair.Batch:
    def run(calls: int) -> pair.Timed:
        answer = side.ask("batch", calls=calls, processor=processor)
        return pair.Timed(answer["seconds"], answer["cost"], answer["room"])

    return run


def _pace(*ready: dict[str, Any]) -> pair.Pace:
    rounds = [one["rounds"] for one in ready if one["rounds"] is not None]
    cost, room = max(one["cost"] for one in ready), min(one["room"] for one in ready)
    return pair.Pace(cost, min(rounds, default=None), room)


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

    def _ready(
        self, entry: Entry, following: str | None, errand: Errand | None
    ) -> pair.Pace | None:
        """Bring both sides to their benchmark call: at once, unless first calls are judged."""
        self._start()
        ready = []
        sides = self._shuffled()
        for group in [[side] for side in sides] if errand and errand.one_by_one else [sides]:
            for side in group:
                side.begin(entry.id, following, output=bool(errand and errand.output))
            for side in group:
                with suppress(EndedError):
                    ready.append(side.answer())
        return _pace(*ready) if len(ready) == 2 else None

    def _finish(self) -> dict[str, Outcome]:
        for side in self.sides:
            side.finish()
        return {side.name: side.outcome() for side in self.sides}

    def together(self, errand: Errand, following: str | None) -> str | None:
        """Measure a pair. If a side failed, return why and record nothing: it may be no fault."""
        entry = errand.entry
        if pace := self._ready(entry, following, errand):
            with suppress(EndedError):
                if errand.times(pace):
                    processor = self._rng.randrange(2**16)
                    base, head = (_batch(side, processor) for side in self.sides)
                    errand.sample = pair.alternate(base, head, pace, errand.plan, self._rng)
                errand.probe(self.sides, pace)
        outcomes = self._finish()
        for name, outcome in outcomes.items():
            if outcome.status == "failed":
                return outcome.told(name)
        entry.outcomes = outcomes
        for side in self.sides:
            errand.said[side.name] = side.last
            self._remember(side, entry)
        errand.record()
        return None

    def apart(self, errands: Sequence[Errand]) -> None:
        """Measure a pair of each, with only one side's fixtures alive at a time."""
        times: dict[tuple[str, str], list[float]] = {}
        outcomes: dict[tuple[str, str], Outcome] = {}
        paces: dict[str, pair.Pace] = {}
        processor = self._rng.randrange(2**16)
        self.end_runners()
        self._start()
        for side in self._shuffled():
            order = with_next([errand.entry for errand in errands])
            for (entry, following), errand in zip(order, errands, strict=True):
                side.begin(entry.id, following, whole=True, output=errand.output)
                with suppress(EndedError):
                    paces[entry.id] = pace = _pace(side.answer())
                    if errand.times(pace):
                        batch = _batch(side, processor)
                        times[entry.id, side.name] = pair.solo(batch, pace, errand.plan)
                    errand.probe([side], pace)
                side.finish()
                outcomes[entry.id, side.name] = side.outcome()
                errand.said[side.name] = side.last
                self._remember(side, entry)
            side.end_runner()
        for errand in errands:
            entry = errand.entry
            entry.outcomes = {side.name: outcomes[entry.id, side.name] for side in self.sides}
            base, head = (times.get((entry.id, side.name)) for side in self.sides)
            if base and head:
                errand.sample = pair.joined(base, head, paces[entry.id], errand.plan)
            errand.record()

    def visit(self, entry: Entry, action: Callable[[Sequence[Side], pair.Pace], None]) -> None:
        """Let `action` work on both sides at their benchmark call. No verdict depends on it."""
        self.end_runners()
        if entry.exclusive:
            for side in self.sides:
                side.begin(entry.id, None, whole=True)
                with suppress(EndedError):
                    action([side], _pace(side.answer()))
                side.finish()
                side.outcome()
                side.end_runner()
            return
        if pace := self._ready(entry, None, None):
            with suppress(EndedError):
                action(self.sides, pace)
        self._finish()
