"""One comparison, from the request to the result. docs/architecture.md follows its steps."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from perfsuite.checkout import sources as checkout
from perfsuite.checkout import trees, workspace
from perfsuite.checkout.git import Repository
from perfsuite.gate import attribution, collecting, launching, selection
from perfsuite.gate.conclusion import Evidence, conclude
from perfsuite.gate.first_run import FirstRun, FirstRuns
from perfsuite.gate.pair_runner import PairRunner
from perfsuite.gate.processes.reaper import Reaper
from perfsuite.gate.processes.side import Side
from perfsuite.gate.processes.signals import INTERRUPTED, interruptible
from perfsuite.gate.reach import change
from perfsuite.gate.reach.tracking import Tracker
from perfsuite.gate.request import Request
from perfsuite.gate.selection import SelectedTest
from perfsuite.gate.steal_time import StealTime
from perfsuite.judge import shards
from perfsuite.judge.benchmark_state import BenchmarkState, Expectation
from perfsuite.judge.pairs import Arm
from perfsuite.judge.rules import Rules
from perfsuite.judge.scheduler import Forecast, Scheduler
from perfsuite.report.progress import Step
from perfsuite.results.gate_result import Cause, Result
from perfsuite.worker.protocol import Collected, Watch

PROFILING_GRACE = 60.0
"""Seconds past the budget in which regressions are still profiled."""


class Comparison:
    """Call `collect`; then `run_tests`, or `take_plain_runs`; then `measure`."""

    def __init__(self, request: Request, sources: checkout.Sources, reaper: Reaper) -> None:
        self._began, self._request, self._reaper = time.monotonic(), request, reaper
        self._steal = StealTime()
        self.sources, self.settings = sources, sources.merged
        self.watches: dict[str, Watch] = {}
        self.trackers: dict[str, Tracker] = {}
        self._sides: dict[str, Side] = {}
        self._evidence = Evidence(request, sources, shard=request.shard)
        self._runs = FirstRuns(
            self._sides, self.trackers, self.settings.all, self._time_left, request.show
        )
        self._states: dict[str, BenchmarkState] = {}
        self._causes: dict[str, list[Cause]] = {}
        self._deadline = 0.0

    def _time_left(self) -> float:
        return self._deadline - time.monotonic()

    def _plan_reach(self, space: workspace.Workspace) -> None:
        """Head's tests show what is reached. Only base's can show who reads a removed file."""
        sources, changed = self.sources, space.changed
        differ = space.pythons["base"] != space.pythons["head"]
        if not (changed or differ):
            return
        # Both sides run under the tracer, so that it cannot make one of them fail.
        self.watches["base"] = Watch({}, {}, (), ())
        base, head = map(sources.tree, checkout.NAMES)
        project = sources.project_path
        removed = [one for one in changed if not (one.endswith(".py") or trees.has(head, one))]
        changes = {"head": change.between(base, head, changed, trees.python_files(head), project)}
        if removed:
            changes["base"] = change.between(head, base, removed, trees.python_files(base), project)
        for name, one in changes.items():
            if differ:
                one = replace(one, everything="the sides' environments differ")
            self.watches[name] = one.watch(also=space.stale_builds)
            self.trackers[name] = Tracker(one, on_opened=space.refuse_stale_builds)

    def collect(self) -> None:
        request, sources = self._request, self.sources
        space = workspace.prepare(
            sources,
            request.python,
            {"base": request.base_python, "head": request.head_python},
            request.variables or dict(os.environ),
            follow_pins=request.pins,
            owner=self._reaper,
            announce=lambda stage: request.show(Step(stage, 0, 0)),
        )
        self._deadline = time.monotonic() + self.settings.budget
        request.show(Step("collecting", 0, 0, None, self.settings.budget))
        self._plan_reach(space)
        for name in checkout.NAMES:
            launch = launching.launch(space, request, name)
            self._sides[name] = Side(name, launch, self._reaper, self._refuse_strays)
            self._sides[name].watch = self.watches.get(name)
        one_at_a_time = self.settings.exclusive and not self.settings.fork
        self.runner = PairRunner(
            *self._sides.values(), one_at_a_time=one_at_a_time, may_share=self.settings.fork
        )
        self._evidence = replace(self._evidence, workspace=space)
        started = time.monotonic()
        collected = collecting.collect(sources, self.runner.sides, one_at_a_time=one_at_a_time)
        self.runner.start_cost = time.monotonic() - started
        for name, tracker in self.trackers.items():
            tracker.add_imports(collected[name].trace, collected[name].loaded.project.values())
        self._select(collected)

    def _refuse_strays(self) -> None:
        collecting.refuse_strays(self.sources.repository.root, *self._sides.values())

    def _select(self, collected: Mapping[str, Collected]) -> None:
        only, shard = self._request.only, self._request.shard
        tests = selection.match(collected, self.sources.settings, by_source=self._request.time_only)
        tests = [test for test in tests if only is None or test.id in only]
        if shard:
            shard = replace(shard, digest=selection.digest(tests, *self.sources.identity()))
            tests = selection.share(tests, shard)
        options = collected["head"].options or collected["base"].options
        self._evidence = replace(self._evidence, tests=tests, shard=shard, options=options)

    def run_tests(self) -> None:
        self._runs.run(self._evidence.tests, lambda: self.sources.contents("head"))

    @property
    def heads_runs(self) -> Mapping[str, FirstRun]:
        return self._runs.head

    @property
    def benchmarks(self) -> set[str]:
        return {test.id for test in self._evidence.tests if test.is_benchmark}

    def reached(self) -> set[str]:
        runs = self._runs
        return {test for test in runs.head if self.settings.all or runs.reach(test).reasons}

    @property
    def has_nothing_to_measure(self) -> bool:
        same_python = self._request.base_python == self._request.head_python
        return not self.sources.changed and same_python and not self.settings.all

    def watch_for_checkout(self) -> Watch | None:
        """None unless the tests run in the checkout as they would in head's tree."""
        is_enough = self.trackers.keys() == {"head"} and not self.settings.setup
        return self.watches["head"] if is_enough else None

    def project_modules(self) -> dict[str, str]:
        """By module, the name of its file: those that head has imported, and those that changed."""
        if not (head := self._sides.get("head")):
            return {}
        imported = {name: Path(path).name for name, path in head.project_modules.items()}
        return imported | dict(head.launch.job.changed_modules)

    def extend_budget(self, seconds: float) -> None:
        self._deadline += seconds

    def take_plain_runs(self, runs: Mapping[str, FirstRun], *, watched: bool) -> None:
        """In place of `run_tests`, for the benchmarks that plain pytest has measured."""
        tests = [test for test in self._evidence.tests if test.id in runs]
        if self.has_nothing_to_measure:
            tests = [SelectedTest(test, self.settings) for test in runs]
        self._evidence = replace(self._evidence, tests=tests)
        head = self._runs.head
        if watched:
            head |= {test.id: runs[test.id] for test in tests if test.head.status == "unknown"}
        else:
            self.run_tests()
        head |= {test: replace(head[test], plain=runs[test].plain) for test in runs if test in head}

    def _state(self, test: SelectedTest, rules: Rules) -> BenchmarkState:
        run = self._runs.head[test.id]
        expected = Expectation(
            has_earlier_tests=any(side.order[:1] != [test.id] for side in self._sides.values()),
            needs=self._runs.reach(test.id).needs,
            warm=run.call.warm if run.call else 0.0,
            plain=run.plain,
        )
        slowdown = 2 * test.settings.limit if self._request.slowed else 0.0
        arms = Arm("base", test.id), Arm("head", test.id)
        return BenchmarkState(
            *arms, test.settings, rules=rules, expected=expected, slowdown=slowdown
        )

    def _show(self, forecast: Forecast) -> None:
        step = Step(
            forecast.stage,
            forecast.pairs_done,
            forecast.pairs_expected,
            forecast.seconds,
            self._time_left(),
            "pairs",
        )
        self._request.show(step)

    def measure(self) -> None:
        if not self._sides:
            return
        for side in self._sides.values():
            side.watch = None
        shard_count = self._request.shard.count if self._request.shard else 1
        rules = Rules(
            false_alarms=Rules.false_alarms / shard_count,
            most_pairs=self._request.most_pairs or Rules.most_pairs,
        )
        self._states = {
            test.id: self._state(test, rules) for test in self._runs.to_pair(self._evidence.tests)
        }
        states = list(self._states.values())
        scheduler = Scheduler(self.runner, states, rules, self._time_left, self._show)
        scheduler.screen()
        if self._request.confirm:
            scheduler.confirm()
            self._explain(
                [one for one in states if one.comparable and one.metrics.in_phase("regressed")]
            )
        else:
            for state in states:
                state.convict_suspects()
        self.runner.stop()

    def _explain(self, regressed: Sequence[BenchmarkState]) -> None:
        for done, state in enumerate(regressed):
            self._request.show(Step("profiling", done, len(regressed)))
            in_time = self._time_left() > -PROFILING_GRACE
            reach, tracker = self._runs.reach(state.head.test), self.trackers.get("head")
            self._causes[state.head.test] = (
                attribution.explain(self.runner, state, reach, tracker)
                if in_time
                else [attribution.NO_TIME]
            )

    def result(self, problems: Sequence[str] = ()) -> Result:
        head = {
            test: replace(run, reach=self._runs.reach(test))
            for test, run in self._runs.head.items()
        }
        evidence = replace(
            self._evidence,
            runs={"base": self._runs.base, "head": head},
            states=self._states,
            causes=self._causes,
            environments={name: side.environment for name, side in self._sides.items()},
            fork_hazard=next((side.hazard for side in self._sides.values() if side.hazard), None),
            stolen=self._steal.share(),
        )
        return conclude(evidence, problems, time.monotonic() - self._began)

    def kill(self) -> None:
        for side in self._sides.values():
            side.kill()


@contextmanager
def opened(request: Request) -> Iterator[Comparison]:
    """Both sides' source, in a folder that is removed afterwards, with every worker."""
    repository = Repository.around(request.folder)
    revisions = checkout.revisions(
        repository, request.base, request.head, same=request.base_is_head
    )
    folder = checkout.temporary_folder(repository)
    reaper, comparison = Reaper(folder), None
    try:
        sources = checkout.make(
            repository, folder, request.folder, revisions, request.override, request.tests_from
        )
        yield (comparison := Comparison(request, sources, reaper))
    finally:
        reaper.close()
        if comparison:
            comparison.kill()


def compare(request: Request) -> Result:
    """Raises PerfsuiteError for bad input. An interrupted run returns what it had measured."""
    with interruptible():
        try:
            with opened(request) as comparison:
                try:
                    comparison.collect()
                    comparison.run_tests()
                    comparison.measure()
                except KeyboardInterrupt:
                    return comparison.result([INTERRUPTED])
                return comparison.result()
        except KeyboardInterrupt:
            return shards.with_problem(Result("inconclusive", (), shard=request.shard), INTERRUPTED)
