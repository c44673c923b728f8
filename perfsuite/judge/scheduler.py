"""Which pairs to ask for next, within the time budget. It drives real and simulated pairs alike."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from perfsuite.judge.benchmark_state import BenchmarkState
from perfsuite.judge.pairs import PairSource
from perfsuite.judge.rules import Rules
from perfsuite.judge.series import Phase

USUAL_EXTRA_PAIRS = 1
"""Past the next look, on average: the scoreboard's unchanged benchmarks take about three in all."""


@dataclass(frozen=True)
class Forecast:
    stage: str
    pairs_done: int
    pairs_expected: int
    seconds: float | None


@dataclass
class Scheduler:
    source: PairSource
    states: Sequence[BenchmarkState]
    rules: Rules = field(default_factory=Rules)
    time_left: Callable[[], float] = lambda: math.inf
    show: Callable[[Forecast], None] | None = None
    most_pairs: float = math.inf
    """Of screening, where an estimate is all that is wanted."""
    _pairs_done: int = 0
    _generation: int = 0

    def run(self) -> None:
        self.screen()
        self.confirm()

    def screen(self) -> None:
        while (undecided := self._to_screen()) and self.time_left() > self._reserve():
            self._round(undecided, fresh=False)
        for state in self.states:
            state.end_screening()

    def confirm(self) -> None:
        suspects = sum(len(state.metrics.in_phase("suspect")) for state in self._in("suspect"))
        for state in self.states:
            state.allow_false_alarms(self.rules.false_alarms / max(1, suspects))
        for number in itertools.count():
            if not (undecided := self._in("suspect")) or self.time_left() <= 0:
                return
            self._round(undecided, fresh=True, renew=number in self.rules.generation_starts)

    def _in(self, phase: Phase) -> list[BenchmarkState]:
        return [state for state in self.states if state.is_in(phase)]

    def _to_screen(self) -> list[BenchmarkState]:
        return [state for state in self._in("screening") if state.pairs < self.most_pairs]

    def _reserve(self) -> float:
        """Time kept for confirming suspects, once every benchmark has had its first look."""
        suspects = self._in("suspect")
        if not suspects or any(state.pairs < 3 for state in self._in("screening")):
            return 0.0
        pairs = self.rules.fewest_to_convict(self.rules.false_alarms / len(suspects)) + 3
        one_round = sum(
            self.rules.pair_seconds(pairs // 2, fresh=True)
            + (state.last.seconds if state.last else 0)
            for state in suspects
        )
        return pairs * one_round + self.rules.generation(pairs) * self.source.start_cost

    def _forecast(self, stage: str) -> Forecast:
        costs = [state.last.seconds for state in self.states if state.last]
        usual = statistics.fmean(costs) if costs else 0.0
        pairs, seconds = 0, 0.0
        for state in self.states:
            if state.is_in("screening") or state.is_in("suspect"):
                count = state.pairs_to_next_look() + USUAL_EXTRA_PAIRS * state.is_in("screening")
                pairs += count
                seconds += count * (state.last.seconds if state.last else usual)
        seconds += self.source.start_cost * (stage == "screening" and bool(self._in("suspect"))) * 2
        return Forecast(
            stage, self._pairs_done, self._pairs_done + pairs, seconds if costs else None
        )

    def _round(self, states: Sequence[BenchmarkState], *, fresh: bool, renew: bool = False) -> None:
        """One more pair for each, so none gets a second before all have had a first."""
        stage = "confirming" if fresh else "screening"
        self._generation += renew or any(s.wants_new_interpreters(fresh=fresh) for s in states)
        by_test = {state.test: state for state in states}
        requests = [state.request(self._generation, fresh=fresh) for state in states]
        # A forecast looks at every benchmark, so a large suite gets one for every few pairs.
        stride = 1 + len(self.states) // 100
        if self.show:
            self.show(self._forecast(stage))
        for request, result in self.source.measure(requests):
            by_test[request.head].record(request, result)
            self._pairs_done += 1
            if self.show and self._pairs_done % stride == 0:
                self.show(self._forecast(stage))
            if self.time_left() <= 0:
                return
