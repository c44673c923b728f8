"""A side's tests, once and in order as pytest would run them, with no timing that counts."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from perfsuite.gate.processes.side import Side
from perfsuite.gate.reach.tracking import Reach, Tracker
from perfsuite.report.progress import Step
from perfsuite.worker import protocol


@dataclass(frozen=True)
class FirstRun:
    outcome: protocol.Outcome
    call: protocol.Call | None = None
    reach: Reach = Reach()  # noqa: RUF009
    plain: tuple[float, float] | None = None
    """Its fastest and its usual call, if plain pytest ran it."""


def up_to_last(side: Side, wanted: Collection[str]) -> list[str]:
    """Every test up to the last that is wanted, since any may depend on those before it."""
    last = max((index for index, test in enumerate(side.order) if test in wanted), default=-1)
    return side.order[: last + 1]


def run(
    side: Side,
    tests: Sequence[str],
    tracker: Tracker | None,
    time_left: Callable[[], float],
    show: Callable[[Step], None],
    *,
    watch: bool,
) -> Iterator[tuple[str, FirstRun]]:
    started = time.monotonic()
    for number, (test, following) in enumerate(zip(tests, [*tests[1:], None], strict=False)):
        if time_left() <= 0:
            break
        expected = (time.monotonic() - started) / number * (len(tests) - number) if number else None
        show(Step(f"testing {side.name}", number, len(tests), expected, time_left()))
        done = side.run(protocol.Run(test, following, watch=watch))
        reach = Reach() if watch else Reach(("it fails while it is watched",))
        if watch and tracker:
            for module in side.strays:
                tracker.reach_everything(f"`{module}` was imported from outside the side's tree")
            reach = tracker.add_test(test, done.trace)
        yield test, FirstRun(done.outcome, done.call, reach)
    side.describe()
    side.end_runner()
