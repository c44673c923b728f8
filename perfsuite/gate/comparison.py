"""The steps of one comparison, on trees that are ready. docs/architecture.md follows them."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from perfsuite.checkout.borrowed_tests import is_test_file
from perfsuite.checkout.sources import NAMES
from perfsuite.checkout.workspace import Workspace
from perfsuite.gate import attribution, collecting, launching, selection
from perfsuite.gate.conclusion import Evidence
from perfsuite.gate.first_pass import FirstPass
from perfsuite.gate.pair_runner import PairRunner
from perfsuite.gate.processes.reaper import Reaper
from perfsuite.gate.processes.side import Side
from perfsuite.gate.reach.tracking import Reach
from perfsuite.gate.request import Request
from perfsuite.gate.selection import SelectedTest
from perfsuite.gate.startup import causes as startup_causes
from perfsuite.gate.startup.measuring import Measuring
from perfsuite.gate.startup.nominating import Nominations
from perfsuite.gate.steal_time import StealTime
from perfsuite.judge.benchmark_state import BenchmarkState, Expectation
from perfsuite.judge.rules import Rules
from perfsuite.judge.scheduler import Forecast, Scheduler
from perfsuite.protocol import Collected
from perfsuite.report.progress import Step

_log = logging.getLogger(__name__)

PROFILING_GRACE = 60.0
"""Seconds past the budget in which regressions are still profiled."""


class Comparison:
    def __init__(self, request: Request, space: Workspace, reaper: Reaper) -> None:
        self._request, self._sources, self._settings = request, space.sources, space.sources.merged
        self._show, self._steal = request.execution.show, StealTime()
        shards = request.subject.shard.count if request.subject.shard else 1
        self._rules = Rules(false_alarms=Rules.false_alarms / shards)
        self.sides = [
            Side(name, launching.launch(space, request.subject, name), reaper, self._refuse_strays)
            for name in NAMES
        ]
        one_at_a_time = self._settings.exclusive and not self._settings.fork
        self._runner = PairRunner(
            *self.sides, one_at_a_time=one_at_a_time, may_share=self._settings.fork
        )
        deadline = time.monotonic() + self._settings.budget
        self._runner.time_left = lambda: deadline - time.monotonic()
        self._reach = Reach(space)
        self._pass = FirstPass(self._runner, self._reach, self._show)
        self._evidence = Evidence(request, space, request.subject.shard, runs=self._pass.runs)
        self._evidence.is_only_prose = self._reach.change.is_only_prose
        self._collected: Mapping[str, Collected] = {}
        launches = [side.launch for side in self.sides]
        self._startup = Measuring(launches, reaper, self._runner.time_left, self._show)

    def _refuse_strays(self) -> None:
        collecting.refuse_strays(self._sources.repository.root, *self.sides)

    def run(self) -> None:
        self._collect()
        selected = {test.id for test in self._evidence.tests}
        if self._evidence.is_only_prose and not self._settings.all:
            self._pass.run_untimed(selected)
            self._evidence.is_unchanged = self._evidence.is_only_prose = (
                self._reach.proves_unchanged()
            )
        if self._evidence.is_unchanged:
            _log.debug("nothing is timed: only comments and unopened documents differ")
        else:
            self._first_pairs(selected)
            self._decide()
        self._runner.stop()
        self._check_startup()

    def kill(self) -> None:
        for side in (*self.sides, *self._startup.sides):
            side.kill()

    def _collect(self) -> None:
        self._show(Step("collecting", 0, 0, None, self._settings.budget))
        self._reach.watch(self.sides)
        started, one_at_a_time = time.monotonic(), self._settings.exclusive
        self._collected = collected = collecting.collect(
            self._sources, self.sides, one_at_a_time=one_at_a_time and not self._settings.fork
        )
        self._runner.start_cost = time.monotonic() - started
        self._reach.note_imports(collected["base"].trace, collected["head"].trace)
        self._select(collected)

    def _select(self, collected: Mapping[str, Collected]) -> None:
        only, evidence = self._request.subject.only, self._evidence
        by_source = self._request.judging.time_only
        tests = selection.match(collected, self._sources.settings, by_source=by_source)
        self._runner.exclusive = {test.id for test in tests if test.settings.exclusive}
        evidence.files = tuple(dict.fromkeys(test.path for test in collected["head"].tests))
        tests = [test for test in tests if only is None or test.id in only]
        if evidence.shard:
            digest = selection.digest(tests, *self._sources.identity())
            evidence.shard = replace(evidence.shard, digest=digest)
            tests = selection.share(tests, evidence.shard)
        evidence.tests = tests
        evidence.options = collected["head"].options or collected["base"].options

    def _state(self, test: SelectedTest, *, reached: bool) -> BenchmarkState:
        expected = Expectation(
            reached,
            self._rules.interpreters(self._runner.start_cost),
            pairs_in_order=1 + self._pass.follows_a_collision(test.id),
            plain=(self._request.judging.plain or {}).get(test.id),
        )
        slowdown = 2 * test.settings.limit if self._request.execution.slowed else 0.0
        return BenchmarkState(
            test.id, test.settings, rules=self._rules, expected=expected, slowdown=slowdown
        )

    def _first_pairs(self, selected: set[str]) -> None:
        """Reach is known only at the end, since a late test may be the first to open a file."""
        tests = [t for t in self._evidence.tests if t.base.status == t.head.status == "unknown"]
        pairs, everything = self._runner.pairs, self._settings.all
        pairs.is_coarse = lambda trace: not (everything or self._reach.reasons(trace))
        try:
            self._pass.run(selected, [self._state(t, reached=True).request(0) for t in tests])
        finally:
            pairs.is_coarse = None
            for test in tests:
                self._judge_first_pair(test)

    def _judge_first_pair(self, test: SelectedTest) -> None:
        base, head = (self._pass.runs[name].get(test.id) for name in NAMES)
        if not (base and head and base.outcome.status == head.outcome.status == "measured"):
            return
        reasons = self._evidence.reasons[test.id] = self._reach.reasons(head.trace)
        _log.debug(
            "%s: %s", test.id, f"reached: {'; '.join(reasons)}" if reasons else "not reached"
        )
        state = self._state(test, reached=self._settings.all or bool(reasons))
        self._evidence.states[test.id] = state
        if failure := self._pass.collisions.get(test.id):
            state.run_apart(failure)
        elif test.id in self._pass.pairs:
            state.record(*self._pass.pairs[test.id])

    def _show_forecast(self, forecast: Forecast) -> None:
        counts = forecast.pairs_done, forecast.pairs_expected
        self._show(
            Step(forecast.stage, *counts, forecast.seconds, self._runner.time_left(), "pairs")
        )

    def _decide(self) -> None:
        states, judging = list(self._evidence.states.values()), self._request.judging
        scheduler = Scheduler(
            self._runner,
            states,
            self._rules,
            self._runner.time_left,
            self._show_forecast,
            judging.most_pairs or math.inf,
        )
        scheduler.screen()
        if judging.confirm:
            scheduler.confirm()
            self._explain([s for s in states if s.comparable and s.metrics.in_phase("regressed")])
        else:
            for state in states:
                state.convict_suspects()

    def _explain(self, regressed: Sequence[BenchmarkState]) -> None:
        profiles = {state.test: attribution.Profiles(state) for state in regressed}
        requests = [profile.request for profile in profiles.values() if profile.wanted]
        waiting = {request.head for request in requests}
        for test, arms, pace in self._runner.visit(requests) if requests else ():
            if self._runner.time_left() < -PROFILING_GRACE:
                break
            self._show(Step("profiling", len(requests) - len(waiting), len(requests)))
            profiles[test].take(arms, pace)
            waiting.discard(test)
        else:
            waiting.clear()
        for test, profile in profiles.items():
            trace = self._pass.runs["head"][test].trace
            self._evidence.causes[test] = (
                [attribution.NO_TIME]
                if test in waiting
                else attribution.explain(profile, self._sources, self._reach, trace)
            )

    def _check_startup(self) -> None:
        evidence, change = self._evidence, self._reach.change
        states = {test: state for test, state in evidence.states.items() if state.pairs}
        touches_code = bool(change.everything) or not all(map(is_test_file, change.files))
        nominations = Nominations(
            self._collected,
            self._pass.runs,
            self._reach.touches_imports(),
            touches_code,
            change.new_imports,
            {test for test, reasons in evidence.reasons.items() if reasons},
        )
        candidates = nominations.candidates(
            [test for test in evidence.tests if test.id in states],
            {test: state.cold_starts for test, state in states.items()},
        )
        evidence.startup.update((candidate.test.id, candidate) for candidate in candidates)
        self._startup.run(candidates, self._settings.accept, confirm=self._request.judging.confirm)
        for test, pairs in self._startup.pairs.items():
            ran = self._reach.changed_functions(self._pass.runs["head"][test].trace)
            found = [
                cause
                for series in evidence.startup[test].series.values()
                if series.phase == "regressed"
                for cause in startup_causes.explain(series, pairs, ran)
            ]
            evidence.causes[test] = [*evidence.causes.get(test, ()), *found]

    def evidence(self) -> Evidence:
        """All that was found, also if the run was interrupted."""
        return replace(
            self._evidence,
            environments={side.name: side.environment for side in self.sides},
            fork_hazard=next((side.hazard for side in self.sides if side.hazard), None),
            stolen=self._steal.share(),
            time_left=self._runner.time_left(),
            problems=self._reach.problems(),
        )
