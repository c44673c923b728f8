"""What the ordinary tests, the changed functions and the models have come to."""

import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from perfsuite.agent.protocol import Outcome
from perfsuite.common.report import text
from perfsuite.gate import attribution, conclusion, patterns
from perfsuite.gate.checkout.sources import NAMES
from perfsuite.gate.conclusion import Findings
from perfsuite.gate.experiments.tests.experiment import ALL_TESTS, FUNCTIONS, Tests, may_warn
from perfsuite.gate.experiments.tests.shared_tests import Version
from perfsuite.gate.judge import run_times, verdicts
from perfsuite.gate.judge.item import MEASURED, Item
from perfsuite.gate.reach.outline import Function
from perfsuite.gate.results.gate_result import Benchmark, Caution, Situation
from perfsuite.gate.sides import selection

MOST_NAMED, MOST_LISTED = 3, 20
STOPPED = "measuring stopped after a regression"


def _listed(names: Collection[str], most: int = MOST_NAMED) -> str:
    return ", ".join(list(names)[:most]) + f" and {len(names) - most} more" * (len(names) > most)


class _Writer:
    def __init__(self, found: Tests) -> None:
        self._found, self._setting, self._running = found, found.setting, found.running
        self._first = found.rounds[0].tests if found.rounds else {}
        self._used = found.running.reach.used().difference(found.running.shared.differing)

    def _rerun(self, tests: Sequence[str] = ()) -> str:
        setting, known = self._setting, self._running.tests
        named = [setting.selector(known[test].path, test) for test in tests if test in known]
        selected = [*self._found.options, *named] if named else setting.request.subject.pytest_args
        return shlex.join([*setting.rerun, "--tests", *["--"] * bool(selected), *selected])

    def _ran(self, tests: Collection[str]) -> list[Function]:
        changed = self._running.functions.changed
        return [changed[n] for test in tests for n in self._first[test][1].ran if n in changed]

    def _kept_elsewhere(self, test: str) -> str:
        runs = [done.tests[test] for done in self._found.rounds if test in done.tests]
        for own in zip(*runs, strict=True):
            first, *later = (run_times.Work(t.seconds, t.effort, t.kernel, t.memory) for t in own)
            if run_times.skips_work(first, later):
                before, after = text.amounts([first.seconds, later[-1].seconds], "s")
                return (
                    f"its first run took {before} and later ones {after}, so it keeps something "
                    "outside its copy of the project; keep that in its folder or in $TMPDIR"
                )
        return ""

    def _timed(self, item: Item, tests: Collection[str]) -> Benchmark:
        found = self._setting.judge(item.id, MEASURED, item.report())
        if item.ends:
            why = next(end.reason for end in item.ends if end.status != "passed")
            reason = f"it ran once on both sides, and from then on: {why}"
            return verdicts.ruled(found, Situation.NOT_MEASURED, strict=False, reason=reason)
        if reason := self._kept_elsewhere(item.id):
            return verdicts.unmeasurable(found, Situation.NOT_MEASURED, reason, strict=False)
        return attribution.explained(self._setting, found, item, self._ran(tests), self._used)

    def _test(self, test: selection.SelectedTest) -> Benchmark:
        ends = (self._found.first.runs[side].get(test.id) for side in NAMES)
        base, head = (
            d.outcome if d else o for d, o in zip(ends, (test.base, test.head), strict=True)
        )
        known = self._running.tests.get(test.id)
        if known and self._running.shared.is_new(known):
            base = Outcome("absent")
        elif base.status == "absent":
            base = test.base
        elif test.head.status == "failed" and base.status == "unknown":
            base = Outcome("passed")  # Only base can so much as collect it.
        found = replace(
            self._setting.judge(test.id, (base, head), {}, is_benchmark=False), is_benchmark=False
        )
        if item := self._found.items.get(test.id):
            # A study follows each test, but a report lists only those that did not pass.
            is_followed = (
                self._setting.request.subject.only is not None
                or self._setting.request.judging.time_only
            )
            timed = replace(
                self._timed(item, [test.id]), kind="test", reached=bool(self._ran([test.id]))
            )
            found = timed if is_followed or timed.verdict != "passed" else found
        elif test.id in self._found.untimed and test.id not in self._first:
            reason = "it was not timed, since neither side's version of it runs on both"
            reason += f"; on base: {base.reason}" if base.reason else ""
            found = verdicts.ruled(
                found, Situation.OTHER_TEST, strict=self._setting.settings.strict, reason=reason
            )
        return replace(found, path=test.path, line=test.line, rerun=self._rerun([test.id]))

    def _sums(self) -> Iterator[Benchmark]:
        items = self._found.items
        if self._found.is_unchanged:
            yield replace(conclusion.untimed(ALL_TESTS), kind="tests")
        for item in (items[name] for name in (ALL_TESTS, FUNCTIONS) if name in items):
            if item.series["time"].goal.spec.limit is None:
                continue
            found = self._timed(item, self._first)
            first = (
                self._running.functions.changed.get(found.causes[0].name) if found.causes else None
            )
            tests = [
                t for t, (_, head) in self._found.function_rounds[0].tests.items() if head.inside
            ]
            yield replace(
                found,
                kind="tests",
                path=first.path if first else "",
                line=first.first if first else 0,
                rerun=self._rerun([cause.name for cause in found.causes if cause.kind == "test"]),
                extra_info={"tests": len(tests if item.id == FUNCTIONS else self._first)},
            )

    def rows(self) -> list[Benchmark]:
        found, only = self._found, self._setting.request.subject.only
        done = found.first.runs["base"].keys() & found.first.runs["head"].keys()
        ran = [t for t in found.selected if t.id in done or t.head.status != "unknown"]
        tested = [self._test(test) for test in ran if only is None or test.id in only]
        builders = {item.id: item.match.builder for item in found.models.items.values()}
        models = [
            replace(row, rerun=self._rerun([builders.get(row.id, "")]))
            for row in found.models.rows(self._used)
        ]
        rows = [*(t for t in tested if found.is_alone or t.metrics), *self._sums(), *models]
        return [
            replace(r, reason=STOPPED) if found.has_stopped and r.situation in _OPEN else r
            for r in rows
        ]

    def warnings(self) -> list[Caution]:
        lost = (
            w
            for t, (b, h) in self._first.items()
            for w in patterns.warnings(t, b.pipelines, h.pipelines)
        )
        found = list({warning.message: warning for warning in reversed(list(lost))}.values())
        return [*found, *self._slower_functions()]

    def _slower_functions(self) -> Iterator[Caution]:
        item, timed = self._found.items.get(FUNCTIONS), self._running.functions.timed
        for function, metric in self._found.metrics.items() if item and not item.regressed else ():
            samples = item.series[metric].samples if item else ()
            if len(samples) > 1 and all(map(may_warn, samples)) and function in timed:
                base, head = text.amounts([samples[-1].base, samples[-1].head], "s")
                message = f"the tests' time in {function} rose, {base} -> {head}"
                place = timed[function].path, timed[function].first
                yield Caution("slower_function", FUNCTIONS, message, *place)

    def notes(self) -> Iterator[str]:
        functions, ran = (
            self._running.functions,
            {n for _, head in self._first.values() for n in head.ran},
        )
        if self._first and (
            names := [n for n in functions.changed if n not in ran | functions.removed]
        ):
            yield (
                "No test that passes on both sides was seen to run these changed functions, so "
                f"their speed is unknown: {_listed(names, MOST_LISTED)}."
            )
        if differing := self._running.shared.differing:
            own = [t for t, version in self._running.versions.items() if version is Version.OWN]
            yield f"Both sides ran the same version of {_listed(differing)}" + (
                f", but each needed its own for {_listed(own)}, so an edit there may be a cause."
                if own
                else "."
            )
        for item in self._found.models.items.values():
            if item.calls and "open" in item.calls[1].inputs:
                yield f"{item.id} was called on {item.calls[1].inputs}."
        unobserved = (
            done.unobserved for runs in self._found.first.runs.values() for done in runs.values()
        )
        for topic in dict.fromkeys(topic for topics in unobserved for topic in topics):
            yield patterns.checks_off(topic)


_OPEN = (Situation.UNDECIDED, Situation.NEAR_THE_LIMIT)


def _unconfirmed(stopped: Sequence[Benchmark]) -> Iterator[Caution]:
    slower = (row for row in stopped if row.kind == "test" and row.metrics["time"].suspect)
    for row in list(slower)[:MOST_LISTED]:
        base, head = text.amounts([row.metrics["time"].base, row.metrics["time"].head], "s")
        yield Caution(
            "slower_test", row.id, f"it looks slower too, {base} -> {head}", row.path, row.line
        )


def of(found: Tests) -> Findings:
    setting, writer, running = found.setting, _Writer(found), found.running
    rows, notes = writer.rows(), [*running.sides.notes, *writer.notes()]
    stopped = [row for row in rows if row.reason == STOPPED and row.kind != "model"]
    rows = [row for row in rows if row.reason != STOPPED or row.kind == "model"]
    judged = [row for row in rows if row.situation is not Situation.NEVER_RUNS]
    if undecided := sum(row.kind == "test" for row in stopped):
        notes.append(f"The time of {text.plural(undecided, 'test')} is undecided: {STOPPED}.")
    if skipped := len(rows) - len(judged):
        notes.append(f"{text.plural(skipped, 'test')} did not count: skipped, or expected to fail.")
    problems, done = (
        running.reach.problems(),
        found.first.runs["base"].keys() & found.first.runs["head"].keys(),
    )
    if (
        setting.budget.left() <= 0
        and (len(done) < max(1, len(running.tests)) or not found.rounds)
        and found.measures
    ):
        problem = f"The budget ended when {len(done)} of {len(running.tests)} tests had run"
        problems.append(f"{problem}; raise --budget or select fewer.")
    digest = (
        selection.digest([], *setting.sources.identity()) if setting.request.subject.shard else ""
    )
    return Findings(
        judged,
        running.sides.environments,
        notes,
        problems,
        [*writer.warnings(), *_unconfirmed(stopped)],
        digest,
    )
