"""One series' records, as git notes hold them."""

from collections.abc import Collection, Iterable

from perfsuite.checkout import notes
from perfsuite.checkout.git import Repository
from perfsuite.results import history_notes
from perfsuite.results.history_notes import Check, Visit


class Store:
    def __init__(self, repository: Repository, series: str, commits: Collection[str]) -> None:
        self._repository, self.series = repository, series
        self.visits: dict[tuple[str, str], Visit] = {}
        """By the commit before, and the commit."""
        self.checks: dict[tuple[str, str, str], Check] = {}
        """By the same, and the benchmark."""
        self.damage: list[str] = []
        for commit, lines in notes.read(repository, commits).items():
            for number, line in enumerate(lines, 1):
                try:
                    self._take(commit, history_notes.decode(line))
                except ValueError as error:
                    self.damage.append(
                        f"Line {number} of the note on {commit[:12]} was skipped: {error}."
                    )

    def _take(self, commit: str, record: Visit | Check) -> None:
        """Two jobs may have measured one commit. The first record stands, unless it is a skip."""
        if record.series != self.series:
            return
        if isinstance(record, Check):
            self.checks.setdefault((record.since, commit, record.id), record)
        elif (
            not (known := self.visits.get((record.since, commit)))
            or known.skipped
            or len(known.missing) > len(record.missing)
        ):
            self.visits[record.since, commit] = record

    def add(self, commit: str, records: Iterable[Visit | Check]) -> None:
        records = list(records)
        if records:
            notes.add(self._repository, {commit: list(map(history_notes.encode, records))})
        for record in records:
            self._take(commit, record)
