"""Which earlier tests set up the state that a benchmark reads, and so must run before it."""

from collections.abc import Collection, Set

MAX_LATEST = 4
"""Tests kept for a name, besides the first to set it. Every pair runs each of them again."""


class SharedState:
    """A test that the change does not reach can still decide whether a later one runs it."""

    def __init__(self) -> None:
        self._setters: dict[str, list[str]] = {}

    def add(self, test: str, writes: Collection[str]) -> None:
        for name in writes:
            tests = [*self._setters.get(name, ()), test]
            self._setters[name] = [tests[0], *tests[1:][-MAX_LATEST:]]

    def setters(self, mentions: Set[str], writes: Set[str]) -> list[str]:
        """What a test also writes itself, such as a counter or a cache, needs no earlier test."""
        names = sorted((mentions - writes) & self._setters.keys())
        return [test for name in names for test in self._setters[name]]
