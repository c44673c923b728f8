"""The paired verdict within one pytest session, or the reason why there is none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pytest

from perfsuite.errors import PerfsuiteError
from perfsuite.judge.unpaired import Rule
from perfsuite.report.text import printable
from perfsuite.results.saved_run import SavedRun

if TYPE_CHECKING:
    from perfsuite.results.gate_result import Benchmark, Result


class Pairing:
    """Imports the gate only when it is needed, because every pytest run loads this plugin."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._limit = min((rule.limit for rule in rules if rule.can_be_paired), default=None)
        self._result: Result | None = None
        self._failing: dict[str, Benchmark] = {}
        self._why_not = ""

    def measure(self, session: pytest.Session, baselines: Sequence[SavedRun]) -> None:
        """Before the tests, so that each can fail on its own verdict."""
        from perfsuite.plugin import replay

        if self._rules and self._limit is None:
            self._why_not = f"{self._rules[0].text} is not a percentage of the time"
            return
        if not any("benchmark" in getattr(item, "fixturenames", ()) for item in session.items):
            return
        try:
            result = replay.compare(session, baselines, self._limit)
        except PerfsuiteError as error:
            self._why_not = str(error)
            return
        if not session.shouldstop and not any(one.metrics for one in result.benchmarks):
            reasons = [f"{one.id} {one.reason}" for one in result.benchmarks] + [*result.problems]
            self._why_not = f"the replay compared nothing ({reasons[0]})"
            return
        self._result = replace(result, base=replace(result.base, name=baselines[0].path.name))
        self._failing = {one.id: one for one in result.benchmarks if one.exit_code == 1}
        if session.shouldstop:
            raise KeyboardInterrupt

    @property
    def regressed(self) -> bool:
        return bool(self._failing)

    @property
    def unpaired_rules(self) -> list[Rule]:
        return [rule for rule in self._rules if not (self._result and rule.can_be_paired)]

    def failure(self, test_id: str) -> list[str]:
        from perfsuite.report import terminal

        if self._limit is None or not (found := self._failing.get(test_id)):
            return []
        return [f"The paired verdict is {found.verdict}.", *terminal.table([found])]

    def unreported(self) -> tuple[int, str]:
        """The gate's exit code and its grounds, for when no test has failed."""
        if not self._result or self._limit is None:
            return 0, ""
        doubts = [f"{b.verdict}: {b.id} {b.reason}" for b in self._result.benchmarks if b.exit_code]
        return self._result.exit_code, "\n".join(map(printable, [*self._result.problems, *doubts]))

    def summary(self) -> list[str]:
        from perfsuite.report import terminal

        if self._why_not:
            return [f"This comparison is unpaired, so noise counts: {printable(self._why_not)}."]
        if not self._result:
            return []
        lines = [
            "Paired with the baseline's source, measured again now.",
            *terminal.render(self._result),
        ]
        if self._result.exit_code and self._limit is None:
            lines.append("Add --benchmark-compare-fail=median:5% to make this fail the run.")
        return lines + [f"{rule.text} is checked unpaired." for rule in self.unpaired_rules]
