"""Measuring the pairs that each group's plan asks for, within the budget."""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from perfsuite.judge import contest_plan
from perfsuite.judge.contest_plan import ContestPlan, Link
from perfsuite.judge.pairs import Conditions, PairRequest, PairSource, Timing
from perfsuite.judge.rules import Rules
from perfsuite.report.progress import Step
from perfsuite.results.ranking import Unranked

PAIR_SECONDS = 0.5
LONGEST_WATCHED = 0.025
"""Faster calls get pairs that are long enough to hold a rare stall."""
_WAYS_TO_RUN = (
    Conditions(),
    Conditions(exclusive=True, shared_imports=False),
    Conditions(exclusive=True, shared_imports=False, in_order=True),
)


@dataclass
class Rounds:
    source: PairSource
    plans: Sequence[ContestPlan]
    costs: Mapping[str, float]
    """Roughly, of a call."""
    items: Mapping[str, float]
    """What a call's time is divided by."""
    limit: float
    time_left: Callable[[], float]
    show: Callable[[Step], None] = lambda step: None
    attempts: dict[str, int] = field(default_factory=dict)
    """By test, which of the ways to run it is in use."""
    failed: list[Unranked] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _rng: random.Random = field(default_factory=random.Random)

    def _request(self, link: Link, number: int) -> PairRequest:
        base, head = self._rng.sample(link, 2)
        conditions = _WAYS_TO_RUN[max(self.attempts.get(test, 0) for test in link)]
        long = max(self.costs[test] for test in link) < LONGEST_WATCHED
        timing = Timing(self.limit, PAIR_SECONDS + 0.05 * number, long)
        generation = Rules().generation(number) - 1
        return PairRequest(base, head, generation, generation > 0, conditions, timing)

    def _note_failure(self, plan: ContestPlan, test: str, reason: str) -> None:
        self.attempts[test] = self.attempts.get(test, 0) + 1
        if self.attempts[test] == len(_WAYS_TO_RUN):
            self.failed.append(Unranked(test, reason or "it measured nothing in a pair"))
            plan.drop(test)
        else:
            how = (
                "after every earlier test" if self.attempts[test] > 1 else "with no other way alive"
            )
            self.notes.append(f"{test} failed in a pair, so it was run {how}: {reason}")

    def _round(self, plans: Sequence[ContestPlan], number: int) -> None:
        """A group whose round is cut short by a failure or the budget gains nothing from it."""
        owners = {link: plan for plan in plans for link in plan.links()}
        requests = {self._request(link, number): link for link in owners}
        times: dict[Link, tuple[float, float]] = {}
        failures: dict[str, tuple[ContestPlan, str]] = {}
        stage = f"round {number + 1} of {contest_plan.LOOKS[0]} to {contest_plan.LOOKS[-1]}"
        for done, (request, result) in enumerate(self.source.measure(list(requests)), 1):
            link, tests = requests[request], (request.base, request.head)
            plan = owners[link]
            for test, arm in zip(tests, (result.base, result.head), strict=True):
                if arm.outcome.status != "measured":
                    failures[test] = plan, arm.outcome.reason
            if result.time and failures.keys().isdisjoint(link):
                by_test = dict(zip(tests, (result.time.base, result.time.head), strict=True))
                first, second = (by_test[test] / self.items[test] for test in link)
                times[link] = first, second
                if all(one in times for one in plan.links()):
                    plan.record([times[one] for one in plan.links()])
            self.show(Step(stage, done, len(requests), left=self.time_left()))
            if self.time_left() <= 0:
                break
        for test, (plan, reason) in failures.items():
            self._note_failure(plan, test, reason)

    def run(self) -> None:
        for number in itertools.count():
            plans = [plan for plan in self.plans if plan.links()]
            if not plans or self.time_left() <= 0 or number > 2 * contest_plan.LOOKS[-1]:
                return
            self._round(plans, number)
