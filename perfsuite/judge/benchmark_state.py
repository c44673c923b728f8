"""One benchmark on its way to a verdict. Only this class's own methods change it."""

import math
from dataclasses import dataclass, replace

from perfsuite.judge import confirmation, screening, verdicts
from perfsuite.judge.metric_set import MetricSet
from perfsuite.judge.pairs import Arm, ArmResult, Conditions, PairRequest, PairResult, Timing
from perfsuite.judge.rules import Rules
from perfsuite.judge.series import Phase
from perfsuite.settings import Settings

SEVERAL_TIMES = 3.0
"""Unpaired times of the same code differ by up to 2x on a busy machine."""
PAGE_FAULT_SECONDS = 2e-6
"""With the zeroing of the page, in a virtual machine. It errs on the high side."""


@dataclass(frozen=True)
class Expectation:
    """What running the tests in order showed about a benchmark on head."""

    has_earlier_tests: bool = False
    needs: tuple[str, ...] = ()
    """Earlier tests through which the change reaches it, or which set up state that it reads."""
    warm: float = 0.0
    """Its fastest warm call in a worker, or 0."""
    plain: tuple[float, float] | None = None
    """Its fastest and its usual call under plain pytest."""

    def contradicts_plain(self, head: ArmResult) -> bool:
        if not (self.plain and head.fastest):
            return False
        too_slow = head.fastest > self.plain[1] * SEVERAL_TIMES and not head.call.awaited
        return too_slow or head.fastest < self.plain[0] / SEVERAL_TIMES


def _fault_difference(result: PairResult, limit: float) -> int:
    """1 if head's page faults could matter to the verdict, -1 if base's could, otherwise 0."""
    assert result.time
    gap = result.head.page_faults - result.base.page_faults
    if abs(gap) < max(1, min(result.head.page_faults, result.base.page_faults) / 4):
        return 0
    costly = abs(gap) * PAGE_FAULT_SECONDS > limit / 2 * result.time.base
    slower = gap > 0 and result.time.head > result.time.base * (1 + limit)
    return int(math.copysign(1, gap)) if costly or slower else 0


class BenchmarkState:
    def __init__(
        self,
        base: Arm,
        head: Arm,
        settings: Settings,
        *,
        rules: Rules = Rules(),  # noqa: B008
        expected: Expectation = Expectation(),
        slowdown: float = 0.0,
    ) -> None:
        self.base, self.head, self.expected = base, head, expected
        self._settings, self._rules, self._slowdown = settings, rules, slowdown
        self._false_alarms = rules.false_alarms
        self._fault_differences: list[int] = []
        self._unlike: list[bool] = []
        self._shared: list[bool] = []
        """For each sample of time, whether its arms shared their imports."""
        self.conditions = Conditions(exclusive=settings.exclusive, after=expected.needs)
        self.metrics = MetricSet.of(settings)
        self.pairs = 0
        self.last: PairResult | None = None
        self.comparable = True
        """False once it has failed in every way of running it."""
        self.first_failure = ""

    def is_in(self, phase: Phase) -> bool:
        return self.comparable and self.metrics.is_in(phase)

    def pairs_to_next_look(self) -> int:
        rules, metrics = self._rules, self.metrics
        if self.is_in("screening"):
            return (
                screening.pairs_to_next_look(metrics.time)
                if metrics.time.phase == "screening"
                else 1
            )
        suspects = metrics.in_phase("suspect")
        return max(
            (confirmation.pairs_to_next_look(s, rules, self._false_alarms) for s in suspects),
            default=1,
        )

    def _timing(self, *, fresh: bool) -> Timing | None:
        """A benchmark that is still undecided is a noisy one, so its pairs get longer."""
        time = self.metrics.time
        if not time.wants(fresh=fresh):
            return None
        pairs = len(time.samples)
        seconds = self._rules.pair_seconds(
            len(time.counted(fresh=fresh)) * time.gains_from_longer_pairs, fresh=fresh
        )
        long = time.stalls if fresh else time.needs_long_pair
        return Timing(self._settings.limit, seconds, long, watch=not pairs, slowdown=self._slowdown)

    def request(self, generation: int) -> PairRequest:
        fresh, metrics = generation > 0, self.metrics
        return PairRequest(
            self.base,
            self.head,
            generation,
            self.conditions,
            self._timing(fresh=fresh),
            # Probing tunes the allocator for good, and every first pair must find it as it was.
            metrics.probes(fresh=fresh) if self.pairs else (),
            metrics.series["leak"].spec.floor,
            metrics.wants_soak,
            prefer_probes=self.pairs % 2 == 1,
            first_calls_apart=metrics.series["first_call"].wants(fresh=fresh),
            output_tolerance=self._settings.tolerance
            if metrics.output.wants(fresh=fresh)
            else None,
        )

    def record(self, request: PairRequest, result: PairResult) -> None:
        self.last = result
        if not result.base.outcome.status == result.head.outcome.status == "measured":
            self._try_another_way(result)
        elif self._stays_unlike_pytest(request, result) and self._run_as_pytest_does(result):
            self.metrics, self._shared = MetricSet.of(self._settings), []
        else:
            self.pairs += 1
            if result.time and not request.conditions.steady_allocator:
                self._weigh_page_faults(result)
            self.metrics = self.metrics.after(request, result, self._rules, self._false_alarms)
            if result.time:
                self._shared.append(result.shared_imports)
                self._distrust_shared_imports()

    def _is_unlike_pytest(self, result: PairResult) -> bool:
        then, now = self.expected.warm, result.head.call.warm
        # Both arms warm up at once, which can double `now`.
        if then and now and not then / SEVERAL_TIMES <= now <= then * 2 * SEVERAL_TIMES:
            return True
        return self.expected.contradicts_plain(result.head)

    def _stays_unlike_pytest(self, request: PairRequest, result: PairResult) -> bool:
        """Running every earlier test is costly, so one odd pair is not enough."""
        if request.fresh or not result.time:
            return False
        self._unlike.append(self._is_unlike_pytest(result))
        return len(self._unlike) == 2 and all(self._unlike)

    @property
    def contradicts_plain(self) -> bool:
        """Whether every pair so far has differed several times over from plain pytest."""
        return bool(self.expected.plain and self._unlike and all(self._unlike))

    def _run_as_pytest_does(self, result: PairResult) -> bool:
        """Returns whether that changes anything."""
        earlier = self.expected.has_earlier_tests
        changes = result.shared_imports or (earlier and not self.conditions.after_all)
        if changes:
            self.conditions = replace(self.conditions, after_all=earlier, shared_imports=False)
        return changes

    def _try_another_way(self, result: PairResult) -> None:
        """It may need its own imports, something that the other arm holds, or an earlier test."""
        arms = {"base": result.base.outcome, "head": result.head.outcome}
        failures = [verdicts.told(o, name) for name, o in arms.items() if o.status == "failed"]
        self.first_failure = self.first_failure or "".join(failures[:1])
        if result.shared_imports:
            self.conditions = replace(self.conditions, shared_imports=False)
        elif failures and not self.conditions.exclusive:
            self.conditions = replace(self.conditions, exclusive=True)
        elif self._run_as_pytest_does(result):
            self.conditions = replace(self.conditions, exclusive=self._settings.exclusive)
        else:
            self.comparable = False

    def _weigh_page_faults(self, result: PairResult) -> None:
        """A steady allocator hides page faults, so it is not used while the sides' differ.

        If they differ in some processes and not in others, that is glibc's chance, and the pairs
        that it spoiled are dropped.
        """
        seen = self._fault_differences
        seen.append(_fault_difference(result, self._settings.limit))
        if abs(sum(seen)) >= 0.75 * len(seen):
            return
        self.conditions = replace(self.conditions, steady_allocator=True)
        if any(seen[:-1]):
            time = self.metrics.time
            kept = tuple(one for one in time.samples if time.phase == "suspect" and not one.fresh)
            self.metrics = self.metrics.with_series(replace(time, samples=kept))
            del self._shared[len(kept) :]

    def _distrust_shared_imports(self) -> None:
        """A slowdown that shows only with each side's own imports is in how they are imported."""
        time = self.metrics.time
        own = [
            sample for sample, shared in zip(time.samples, self._shared, strict=True) if not shared
        ]
        if time.phase not in ("passed", "improved") or not own or not any(self._shared):
            return
        if min(time.log_ratios(own)) > time.bound(1.5):
            self.conditions = replace(self.conditions, shared_imports=False)
            phase: Phase = "suspect" if time.samples[-1].fresh else "screening"
            self.metrics = self.metrics.with_series(replace(time, samples=tuple(own), phase=phase))
            self._shared = [False] * len(own)

    def end_screening(self) -> None:
        self.metrics = self.metrics.with_screening_ended()

    def allow_false_alarms(self, chance: float) -> None:
        """For each of its suspects."""
        self._false_alarms = chance

    def convict_suspects(self) -> None:
        self.metrics = self.metrics.with_suspects_convicted()
