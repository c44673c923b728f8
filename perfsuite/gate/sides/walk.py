"""Taking both sides through tests, in new interpreters: side by side, or one after the other."""

import difflib
import itertools
import logging
import os
import random
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import psutil

from perfsuite.agent import protocol
from perfsuite.common.report.progress import Step
from perfsuite.gate import phases
from perfsuite.gate.checkout.sources import NAMES
from perfsuite.gate.sides import downloads, launching
from perfsuite.gate.sides.pipe import Launch, LostError, Pipe, SidesMeetError
from perfsuite.gate.sides.side import Side

_log = logging.getLogger(__name__)

T = TypeVar("T")
Orders = Sequence[Sequence[str]]
"""The tests that base runs, and those that head runs."""

NO_VIEWS = (
    "Some tests ran on one side after the other, which can take several times as long. They may "
    "write outside the project, and this system cannot give each side its own view of those files."
)


@dataclass(frozen=True)
class Turn:
    """One side's test. pytest keeps the fixtures that it shares with the following one."""

    side: Side
    test: str
    following: str | None

    def begin(self, **options: Any) -> None:
        self.side.begin(protocol.Run(self.test, self.following, **options))


Visit = Callable[[Sequence[Turn]], Iterator[T]]
"""It runs one test, on both sides or on one."""


def up_to_last(order: Sequence[str], wanted: Collection[str]) -> Sequence[str]:
    """Any test may depend on all those before it."""
    return order[: max((i + 1 for i, test in enumerate(order) if test in wanted), default=0)]


def side_by_side(base: Sequence[T], head: Sequence[T], key: Callable[[T], str]) -> list[list[T]]:
    """Each side keeps its own order. It never waits for a test that the other lacks or moved."""
    old, new = list(map(key, base)), list(map(key, head))
    edits = [("equal", 0, len(old), 0, len(new))]
    if old != new:
        edits = list(difflib.SequenceMatcher(None, old, new, False).get_opcodes())
    steps: list[list[T]] = []
    for tag, low, high, start, end in edits:
        if tag == "equal":
            steps += map(list, zip(base[low:high], head[start:end], strict=True))
        else:
            steps += ([turn] for turn in (*base[low:high], *head[start:end]))
    return steps


def _turns(side: Side, order: Sequence[str]) -> list[Turn]:
    return [Turn(side, *tests) for tests in itertools.zip_longest(order, order[1:])]


class Sides:
    def __init__(
        self,
        launches: Sequence[Launch],
        show: Callable[[Step], None],
        *,
        exclusive: bool,
        refuse_strays: Callable[[Mapping[str, Mapping[str, str]]], None] = lambda strays: None,
    ) -> None:
        self.launches, self._show = list(launches), show
        """They start each side by itself. Experiments change their jobs."""
        self.both = self.base, self.head = [
            Side(name, launch, lambda: refuse_strays({s.name: s.strays for s in self.both}))
            for name, launch in zip(NAMES, launches, strict=True)
        ]
        self.always_apart, self.exclusive = exclusive, set[str]()
        """Every test, or only these, must run while the other side is not alive."""
        self.is_apart = exclusive
        """Whether that holds for the present walk."""
        self._usual_paths = {name: own.job.paths for name, own in zip(NAMES, launches, strict=True)}
        self.start_seconds, self._apart_walks = 0.0, 0
        self.notes: list[str] = []
        self.is_beside_pytest = False
        """Whether head's present session is the user's own run."""
        self._views = None if exclusive else launching.private_views(launches)
        self._rng, self._are_ready = random.Random(), False

    @property
    def has_views(self) -> bool:
        return self._views is not None

    def keep_downloads(self) -> bool:
        holder = self._views[-1] if self._views else None
        return holder is not None and downloads.keep(holder, self.launches[-1].env)

    def renew_views(self) -> None:
        self._views = self._views and launching.private_views(self.launches)

    def set_jobs(self, changes: Callable[[Launch, str], Mapping[str, Any]]) -> None:
        """`changes` gives the fields of a side's job that its next interpreters get."""
        self.launches = [
            replace(launch, job=replace(launch.job, **changes(launch, name)))
            for name, launch in zip(NAMES, self.launches, strict=True)
        ]

    @property
    def environments(self) -> dict[str, dict[str, Any]]:
        return {side.name: side.environment for side in self.both}

    def collect_only(
        self, files: Collection[str] | None, on_base: Collection[str] | None = None
    ) -> None:
        """The next interpreters import only these files of tests, or with None all of them."""
        own = {"base": on_base or files, "head": files}
        self.set_jobs(
            lambda launch, name: {
                "paths": [f"{launch.job.tree}/{file}" for file in sorted(own[name] or ())]
                or self._usual_paths[name]
            }
        )

    def _prepare(self, *, apart: bool) -> None:
        """Both get the same new hash seed, unless the user has chosen one."""
        self.stop()
        self.is_beside_pytest = self.head.connect is not Pipe
        chosen, self.is_apart = os.environ.get("PYTHONHASHSEED", ""), apart
        seed = {"PYTHONHASHSEED": chosen if chosen.isdigit() else str(self._rng.randrange(2**32))}
        claim = "" if apart or self._views else f"claim-{self._rng.randrange(2**64):016x}"
        for number, (side, launch) in enumerate(zip(self.both, self.launches, strict=True)):
            side.launch = replace(
                launch,
                env={**launch.env, **seed},
                job=replace(
                    launch.job,
                    outside_claim=claim,
                    has_view=bool(self._views and not apart),
                    is_beside_pytest=self.is_beside_pytest,
                ),
                holder=self._views[number] if self._views and not apart else launch.holder,
            )

    def _collect(self, *, apart: bool) -> list[protocol.Collected | LostError]:
        self._prepare(apart=apart)
        began, found = time.monotonic(), list[protocol.Collected | LostError]()
        for side in () if apart else self._rng.sample(self.both, 2):
            side.start()
        for side in self.both:
            try:
                found.append(side.collection())
            except LostError as lost:
                found.append(lost)
            if apart:
                side.stop()
        self.start_seconds, self._are_ready = time.monotonic() - began, not apart
        _log.debug("both sides collected in %.1f s", self.start_seconds)
        return found

    def collect(self) -> list[protocol.Collected | LostError]:
        """The next walk goes on in these interpreters. What fails here is tried alone too."""
        self._show(Step("collecting", 0, 0, None, self.launches[0].budget.left()))
        try:
            found = self._collect(apart=self.always_apart)
        except SidesMeetError:
            self._leave_pytest()
            self.go_apart()
            return self._collect(apart=True)
        if self.always_apart or not _failures(found):
            return found
        self._leave_pytest()
        alone = self._collect(apart=True)
        self.always_apart = _failures(alone) < _failures(found)
        return alone

    def _leave_pytest(self) -> None:
        """Beside the user's own run there is no other way to try, so the caller begins again."""
        if self.is_beside_pytest:
            self.stop()
            raise SidesMeetError

    def go_apart(self) -> None:
        self.always_apart = True
        self.notes.append(NO_VIEWS)

    def _steps(self, orders: Orders, *, apart: bool, matched: bool) -> list[list[Turn]]:
        base, head = map(_turns, self.both, orders)
        if not apart:
            return side_by_side(base, head, lambda turn: turn.test * matched)
        # Head goes first the first time, so that what base leaves outside cannot hide a slowdown.
        self._apart_walks += 1
        return [
            [turn]
            for turns in (base, head)[:: -1 if self._apart_walks % 2 else 1]
            for turn in turns
        ]

    def _walk(
        self, orders: Orders, visit: Visit[T], stage: str, *, apart: bool, matched: bool
    ) -> Iterator[T]:
        if not (self._are_ready and self.is_apart == apart):
            self._prepare(apart=apart)
        self._are_ready, steps = False, self._steps(orders, apart=apart, matched=matched)
        # Neither side is timed until the other has finished importing.
        busy = [side for side, order in zip(self.both, orders, strict=True) if order and not apart]
        for side in self._rng.sample(busy, len(busy)):
            side.start()
        for side in busy:
            with suppress(LostError):
                side.collection()
        began, time_left = time.monotonic(), self.launches[0].budget.left
        for done, turns in enumerate(steps):
            if time_left() <= 0:
                break
            if stage:
                expected = (time.monotonic() - began) / max(1, done) * (len(steps) - done)
                self._show(Step(stage, done, len(steps), expected, time_left()))
            try:
                yield from visit(turns)
            except SidesMeetError:
                _log.debug("%s: the sides would meet outside their copies", turns[0].test)
                self.exclusive.add(turns[0].test)
                raise
            for turn in (turn for turn in turns if not turn.following):
                turn.side.describe()
                turn.side.stop() if apart else None
        self.stop()

    def walk(
        self,
        orders: Orders,
        visit: Visit[T],
        stage: str = "",
        *,
        apart: bool = False,
        matched: bool = True,
    ) -> Iterator[T]:
        """If the sides turn out to meet outside their copies, the walk begins again, apart.

        Unless the tests are `matched` by id, each meets the one in its place on the other side.
        """
        apart = apart or self.always_apart or any(map(self.exclusive.intersection, orders))
        try:
            if apart:
                self._leave_pytest()
            yield from self._walk(orders, visit, stage, apart=apart, matched=matched)
        except SidesMeetError:
            for side in self.both:
                side.finish_test()
            self._leave_pytest()
            self.notes.append(NO_VIEWS)
            yield from self._walk(orders, visit, stage, apart=True, matched=matched)

    @phases.phase("other tests")
    def run(
        self, turns: Sequence[Turn], *, in_turn: bool = False, memory: int = 0, **options: Any
    ) -> list[protocol.Done]:
        """Run a test to its end. Without private views the sides take turns at it.

        A virtual machine hands its free memory back to the host, and the next process to use it
        pays many times the usual cost. So `memory` bytes are used and freed before each turn.
        """
        ends: dict[str, protocol.Done] = {}
        shuffled = self._rng.sample(turns, len(turns))
        for group in [[turn] for turn in shuffled] if in_turn or not self._views else [shuffled]:
            with suppress(MemoryError):
                np.ones(min(memory, psutil.virtual_memory().available // 2) if memory else 0, "u1")
            for turn in group:
                turn.begin(**options)
            ends |= {turn.side.name: turn.side.done() for turn in turns if turn in group}
        return [ends[turn.side.name] for turn in turns]

    @phases.phase("ending interpreters")
    def stop(self) -> None:
        self._are_ready = False
        for side in self.both:
            side.begin_to_stop()
        for side in self.both:
            side.stop()
        self.is_beside_pytest = False


def _failures(found: Sequence[protocol.Collected | LostError]) -> int:
    return sum(
        isinstance(side, LostError) or sum(o.status == "failed" for o in side.problems.values())
        for side in found
    )
