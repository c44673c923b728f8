"""Timing ways in pairs: one interpreter runs a group's fastest way, and another the rest."""

import math
import statistics
from collections.abc import Iterator, Sequence

from perfsuite.common import thresholds
from perfsuite.gate.experiments.benchmarks import pair, turns
from perfsuite.gate.sides.walk import Sides, Turn, up_to_last
from perfsuite.gate.studies.rank.rounds import IN_ORDER, TOGETHER, Failure, Times


class Processes:
    def __init__(self, sides: Sides, order: Sequence[str], limit: float) -> None:
        self._sides, self._order = sides, order
        # Pairs are kept short, since more rounds narrow an interval faster than more turns do.
        self._timing = turns.Timing(math.log1p(max(2 * limit, thresholds.PROMISE)))

    def _time(self, arms: Sequence[Turn]) -> list[float | Failure]:
        halves = pair.measure(arms, pair.start(arms, all_rounds=False), self._timing)
        return [
            turns.mean(half.calls.turns)
            if half.calls and half.done.outcome.status == "measured"
            else Failure(half.done.outcome.reason)
            for half in halves
        ]

    def _together(self, groups: Sequence[Sequence[str]]) -> Iterator[Times]:
        firsts = [ways[0] for ways in groups for _ in ways[1:]]
        others = [way for ways in groups for way in ways[1:]]
        found: dict[str, list[float | Failure]] = {}

        def visit(arms: Sequence[Turn]) -> Iterator[Times]:
            if len(arms) < 2:
                yield {arms[0].test: Failure("it may write outside the project")}
                return
            found[arms[1].test] = self._time(arms)
            for ways in (ways for ways in groups if ways[-1] == arms[1].test):
                yield on_one_scale(ways[0], {way: found[way] for way in ways[1:]})

        return self._sides.walk([firsts, others], visit, matched=False)

    def _alone(self, ways: Sequence[str], *, in_order: bool) -> Times:
        def visit(arms: Sequence[Turn]) -> Iterator[tuple[str, float | Failure]]:
            if arms[0].test in ways:
                yield arms[0].test, self._time(arms)[0]
            else:
                self._sides.run(arms)

        order = up_to_last(self._order, ways) if in_order else ways
        return dict(self._sides.walk([(), order], visit, apart=True))

    def measure(self, groups: Sequence[tuple[Sequence[str], int]]) -> Iterator[Times]:
        if together := [ways for ways, attempt in groups if attempt == TOGETHER]:
            yield from self._together(together)
        for ways, attempt in groups:
            if attempt != TOGETHER:
                yield self._alone(ways, in_order=attempt == IN_ORDER)


def on_one_scale(first: str, pairs: dict[str, list[float | Failure]]) -> Times:
    """Each way was timed beside `first`, so only its ratio to that one counts."""
    failures = {
        name: found
        for way, both in pairs.items()
        for name, found in zip((first, way), both, strict=True)
        if isinstance(found, Failure) and found.reason
    }
    timed = {
        w: (a, b) for w, (a, b) in pairs.items() if isinstance(a, float) and isinstance(b, float)
    }
    if len(timed) < len(pairs):
        return failures or dict.fromkeys(
            pairs.keys() - timed.keys(), Failure("it measured nothing")
        )
    usual = statistics.median(own for own, _ in timed.values())
    return {first: usual} | {
        way: usual * time / max(own, 1e-12) for way, (own, time) in timed.items()
    }
