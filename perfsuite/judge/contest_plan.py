"""Which pairs one group's ranking asks for, round after round."""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence

from perfsuite.judge import ranking
from perfsuite.judge.ranking import Contest

LOOKS = (4, 7, 12, 20)
"""The rounds after which a way may be settled. Each gets an equal share of the error."""

Link = tuple[str, str]


class ContestPlan:
    """A round pairs each way with the next faster one, which gives each a time on one scale."""

    def __init__(self, guesses: Mapping[str, float], limit: float) -> None:
        """`guesses` are rough times, which order the first round."""
        self.rounds: dict[str, list[float]] = {name: [] for name in guesses}
        self._limit, self._active = limit, sorted(guesses, key=guesses.__getitem__)

    @property
    def contest(self) -> Contest:
        return Contest(self.rounds, self._limit, ranking.ERROR / len(LOOKS))

    def links(self) -> list[Link]:
        return list(itertools.pairwise(self._active))

    def drop(self, name: str) -> None:
        del self.rounds[name]
        self._active = [one for one in self._active if one != name]

    def record(self, pairs: Sequence[tuple[float, float]]) -> None:
        """The times of both ends of each link. Only the ratios within a pair can be trusted."""
        logs = [(math.log(max(a, 1e-12)), math.log(max(b, 1e-12))) for a, b in pairs]
        chain = [0.0, *itertools.accumulate(b - a for a, b in logs)]
        scale = statistics.median(
            a - relative for (a, _), relative in zip(logs, chain, strict=False)
        )
        for name, relative in zip(self._active, chain, strict=True):
            self.rounds[name].append(math.exp(scale + relative))
        done, contest = len(self.rounds[self._active[0]]), self.contest
        going_on = set(self._active)
        if done in LOOKS:
            going_on &= contest.undecided() if done < LOOKS[-1] else set()
        self._active = [name for name in contest.order if name in going_on]
