"""A hash of a benchmark's own code: its function, and what that names in its file and conftests."""

import functools
import hashlib
import re
from pathlib import Path, PurePosixPath

from perfsuite.gate.reach import outline
from perfsuite.gate.reach.outline import Definition, Outline


def _runs_unasked(definition: Definition) -> bool:
    name = definition.label.rpartition(".")[2]
    is_setup = re.fullmatch(r"(?i)(setup|teardown)_?(method|function|class|module)?", name)
    return definition.is_function and bool(is_setup or "autouse" in definition.text)


class SourceHashes:
    def __init__(self, tree: Path) -> None:
        self._tree = tree
        self._outline = functools.cache(self._parse)
        self.of = functools.cache(self._hash)

    def _parse(self, path: str) -> Outline:
        file = self._tree / path
        return outline.parse(path, file.read_bytes()) if file.is_file() else Outline()

    def _text(self, definition: Definition) -> str:
        """Each Python prints a syntax tree's empty fields in its own way."""
        return re.sub(r"(, )?\w+=\[\](, )?|[, ]", "", definition.text)

    def _hash(self, path: str, line: int) -> str:
        conftests = (str(folder / "conftest.py") for folder in PurePosixPath(path).parents)
        nearby = [
            d
            for one in (path, *conftests)
            for d in self._outline(one).definitions
            if d.kind != "import"
        ]
        found = list(filter(None, [self._outline(path).at(line)]))
        found += [d for d in nearby if _runs_unasked(d)]
        for user in found:
            found += [
                d
                for d in nearby
                if d not in found
                and not d.names.isdisjoint(user.mentions)
                and not d.text.startswith("class ")
            ]
        return hashlib.sha256(ascii(sorted(map(self._text, found))).encode()).hexdigest()[:12]
