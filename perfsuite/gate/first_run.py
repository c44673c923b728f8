"""Each side's tests, once and in order as pytest would run them, with no timing that counts."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from perfsuite.gate.processes.side import Side
from perfsuite.gate.reach.tracking import Reach, Tracker
from perfsuite.gate.selection import SelectedTest
from perfsuite.report.progress import Step
from perfsuite.worker import protocol


@dataclass(frozen=True)
class FirstRun:
    outcome: protocol.Outcome
    call: protocol.Call | None = None
    reach: Reach = field(default_factory=Reach)
    plain: tuple[float, float] | None = None
    """Its fastest and its usual call, if plain pytest ran it."""


@dataclass
class FirstRuns:
    sides: Mapping[str, Side]
    trackers: Mapping[str, Tracker]
    measures_all: bool
    time_left: Callable[[], float]
    show: Callable[[Step], None]
    base: dict[str, FirstRun] = field(default_factory=dict)
    head: dict[str, FirstRun] = field(default_factory=dict)

    def _run(
        self, name: str, tests: Sequence[str], *, watch: bool
    ) -> Iterator[tuple[str, FirstRun]]:
        side, tracker, started = self.sides[name], self.trackers.get(name), time.monotonic()
        for number, (test, following) in enumerate(zip(tests, [*tests[1:], None], strict=False)):
            if self.time_left() <= 0:
                break
            pace = (time.monotonic() - started) / max(1, number)
            self.show(
                Step(
                    f"testing {name}",
                    number,
                    len(tests),
                    pace * (len(tests) - number),
                    self.time_left(),
                )
            )
            done = side.run(protocol.Run(test, following, watch=watch))
            reach = Reach() if watch else Reach(("it fails while it is watched",))
            if watch and tracker:
                for module in side.strays:
                    tracker.reach_everything(
                        f"`{module}` was imported from outside the side's tree"
                    )
                reach = tracker.add_test(test, done.trace)
            yield test, FirstRun(done.outcome, done.call, reach)
        side.describe()
        side.end_runner()

    def _up_to_last(self, name: str, wanted: Sequence[SelectedTest]) -> list[str]:
        """Every test up to the last that is wanted, since any may depend on those before it."""
        order, ids = self.sides[name].order, {test.id for test in wanted}
        return order[
            : max((index + 1 for index, test in enumerate(order) if test in ids), default=0)
        ]

    def _needs_base(self, test: SelectedTest) -> bool:
        status = self.head[test.id].outcome.status if test.id in self.head else test.head.status
        if status == "measured":
            return "base" in self.trackers
        return status in ("failed", "skipped") or (status == "passed" and test.is_benchmark)

    def run(self, tests: Sequence[SelectedTest], heads_files: Callable[[], object]) -> None:
        """Head's tests all run. Base's do as far as they are needed to treat the sides alike."""
        before = heads_files()
        self.head.update(self._run("head", self._up_to_last("head", tests), watch=True))
        left_files = self.to_pair(tests) and heads_files() != before
        needed = tests if left_files else list(filter(self._needs_base, tests))
        self.base.update(self._run("base", self._up_to_last("base", needed), watch=True))
        if self.trackers:
            self._retry_unwatched(tests)

    def _retry_unwatched(self, tests: Sequence[SelectedTest]) -> None:
        """A test that fails on both sides may only object to the tracer."""

        def fails(runs: Mapping[str, FirstRun], test: str) -> bool:
            return test in runs and runs[test].outcome.status == "failed"

        failed = [test for test in tests if fails(self.base, test.id) and fails(self.head, test.id)]
        alone = dict(self._run("head", [test.id for test in failed], watch=False))
        if all(fails(alone, test) for test in alone):
            return
        for name, runs in (("base", self.base), ("head", self.head)):
            again = dict(self._run(name, self._up_to_last(name, failed), watch=False))
            runs.update({test.id: again[test.id] for test in failed if test.id in again})

    def reach(self, test: str) -> Reach:
        if self.head[test].reach.reasons or "base" not in self.trackers:
            return self.head[test].reach
        on_base = self.base[test].reach if test in self.base else Reach(("it was not watched",))
        return replace(on_base, reasons=tuple(f"on base, {reason}" for reason in on_base.reasons))

    def to_pair(self, tests: Sequence[SelectedTest]) -> list[SelectedTest]:
        def is_due(test: SelectedTest) -> bool:
            base, head = self.base.get(test.id), self.head.get(test.id)
            on_base = base.outcome.status == "measured" if base else test.base.status == "unknown"
            on_head = head is not None and head.outcome.status == "measured"
            return on_base and on_head and (self.measures_all or bool(self.reach(test.id).reasons))

        return list(filter(is_due, tests))
