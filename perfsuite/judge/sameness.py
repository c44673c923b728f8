"""Whether head returns what base returns, told apart from a result that is drawn at random."""

from dataclasses import dataclass

from perfsuite.judge.trial import State
from perfsuite.results.gate_result import Metric

UNVERIFIED = "there was no time to see whether that repeats"
VARIES = (
    "it differs between one side's own processes; seed its inputs, "
    "and on a GPU set TF_DETERMINISTIC_OPS=1"
)


@dataclass
class Sameness:
    required: bool = False
    state: State = "screening"
    reason: str = ""
    pairs: int = 0
    fresh_pairs: int = 0

    def wants(self, *, fresh: bool) -> bool:
        return self.state == ("suspect" if fresh else "screening")

    def skip(self, reason: str) -> None:
        self.state, self.reason = "skipped", reason

    def add(self, difference: str | None, *, base_repeats: bool, fresh: bool) -> None:
        """Forks inherit unseeded generators, so only new interpreters show that base is steady."""
        self.pairs += 1
        self.fresh_pairs += fresh
        if self.pairs == 1 and difference is None:
            self.state = "passed"
        elif difference is None or not base_repeats:
            self.skip(VARIES)
        else:
            self.reason = difference
            if self.fresh_pairs >= (4 if self.required else 2):
                self.state = "regressed"
            elif self.pairs >= 2:
                self.state = "suspect"

    def end_screening(self) -> None:
        if self.state == "screening" and self.pairs:
            self.state = "suspect"

    def metric(self) -> Metric:
        if self.state in ("screening", "suspect"):
            unverified = f"{self.reason}, but {UNVERIFIED}" if self.pairs else "never compared"
            return Metric("skipped", reason=unverified)
        if self.state == "passed":
            return Metric("passed")
        return Metric("changed" if self.state == "regressed" else "skipped", reason=self.reason)
