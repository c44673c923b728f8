"""How two trees differ, by function, by module and by file."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from perfsuite.checkout import trees, working_tree
from perfsuite.checkout.dependencies import files as dependency_files
from perfsuite.gate.reach import outline
from perfsuite.gate.reach.outline import Definition, Outline
from perfsuite.gate.reach.references import References
from perfsuite.worker.protocol import Ranges, Watch

_READS_DOCSTRINGS = re.compile(rb"__doc__|getdoc|\bply\b")


@dataclass(frozen=True)
class Change:
    everything: str
    """Why every benchmark is reached, if it is."""
    references: References
    """Of the tree whose tests are watched."""
    before: Mapping[str, Outline]
    """The changed modules, as they were."""
    functions: Collection[Definition]
    """Edited or added."""
    modules: Collection[str]
    """Those whose own statements differ."""
    new_imports: Mapping[str, Collection[str]]
    """By module. They are harmless if the tests import the same elsewhere."""
    dependents: Mapping[Definition, str]
    """Unchanged functions that name something which was added or removed."""
    leading: Mapping[Definition, Definition]
    """Definitions from which names lead to a changed function."""
    leading_to_data: Collection[Definition]
    """The same, for functions that name a changed data file or are among the dependents."""
    files: Collection[str]
    added_or_removed: Collection[str]

    @property
    def edits_python(self) -> bool:
        return bool(self.functions or self.modules or self.new_imports or self.dependents)

    def watch(self, also: Iterable[str] = ()) -> Watch:
        branching = [*self.leading, *self.leading_to_data]
        names = {name for one in branching for name in one.names}
        branching += [d for d in self.references.definitions if d.dispatches and self.functions]
        folders = {PurePosixPath(path).parent.as_posix() for path in self.added_or_removed}
        changed = _ranges([*self.functions, *self.dependents])
        # Naming a data file is the closure's own doing, and shows in no other name.
        by_names = (one for one in branching if not (one.dispatches or one in self.leading_to_data))
        return Watch(
            changed,
            _ranges(branching),
            [*self.files, *also],
            sorted(folders),
            _harmless_closures(by_names, names),
        )


def _harmless_closures(functions: Iterable[Definition], leading: Collection[str]) -> Ranges:
    """Code is known by its first line, so one that shares a line with other code is left out."""
    ranges: dict[str, list[tuple[int, int]]] = {}
    for function in functions:
        others = [one for one in function.closures if not one.mentions.isdisjoint(leading)]
        ranges.setdefault(function.path, []).extend(
            (one.first, one.last)
            for one in function.closures
            if one.first > function.first
            and all(other.last < one.first or one.last < other.first for other in others)
        )
    return ranges


def _ranges(definitions: Iterable[Definition]) -> Ranges:
    ranges: dict[str, list[tuple[int, int]]] = {}
    for one in definitions:
        ranges.setdefault(one.path, []).append((one.first, one.last))
    return ranges


def _is_test_file(path: str) -> bool:
    return bool(re.search(r"(^|/)(test_[^/]*|[^/]*_test)\.py$", path))


def _read(tree: Path, path: str) -> bytes:
    return (tree / path).read_bytes() if (tree / path).is_file() else b""


def _functions(module: Outline) -> dict[str, list[str]]:
    """A name can be defined more than once, and the order then counts."""
    texts: dict[str, list[str]] = {}
    for one in module.definitions:
        if one.is_function:
            texts.setdefault(one.label, []).append(one.text)
    return texts


def _only_in(module: Outline, other: Outline) -> list[Definition]:
    left = Counter(one.text for one in other.definitions)
    extra = []
    for one in (one for one in module.definitions if not one.is_function):
        left[one.text] -= 1
        extra += [one] if left[one.text] < 0 else []
    return extra


def _order(module: Outline, without: Collection[Definition]) -> list[str]:
    """The statements whose place matters."""
    bindings = Counter(
        name for one in module.definitions if not one.is_function for name in one.names
    )

    def can_move(one: Definition) -> bool:
        return one.is_harmless and all(bindings[name] <= 1 for name in one.names | one.mentions)

    return [
        d.text for d in module.definitions if not (d.is_function or d in without or can_move(d))
    ]


def _statements_differ(path: str, before: Outline, after: Outline) -> bool:
    """Whether importing the module can do more than define other functions and new names."""
    removed, added = _only_in(before, after), _only_in(after, before)
    bound = {name for one in before.definitions for name in one.names}

    def is_new_name(one: Definition) -> bool:
        # pytest reads these by itself. A new test file's marks are for its own tests.
        by_pytest = path.endswith("conftest.py") or (
            before.definitions and "pytestmark" in one.names
        )
        if one.kind == "import":
            # `import a.b` beside `import a.c` binds the same `a`.
            is_submodule = "." in one.label and ":" not in one.label and one.names <= one.mentions
            return "*" not in one.names and (is_submodule or one.names.isdisjoint(bound))
        return one.is_harmless and one.names.isdisjoint(bound) and not (by_pytest and one.names)

    gone = _functions(before).keys() - _functions(after).keys()
    return (
        not (before.is_readable and after.is_readable)
        or any(
            not (_is_test_file(path) and name.rpartition(".")[2].startswith("test"))
            for name in gone
        )
        or any(not (one.kind == "import" and one.is_harmless) for one in removed)
        or not all(map(is_new_name, added))
        or _order(before, removed) != _order(after, added)
    )


def _acts_on_everything(base: Path, head: Path, changed: Sequence[str], project: Path) -> str:
    for path in changed:
        if working_tree.is_configuration(path) or dependency_files.among([path], project):
            return f"{path} changed"
        if (base / path).is_symlink() or (head / path).is_symlink():
            return f"the link {path} changed"
        if path.endswith(".py") and not trees.has(head, path) and not _is_test_file(path):
            return f"{path} was removed"
    return ""


def _naming(references: References, paths: Collection[str]) -> dict[Definition, str]:
    """Those whose strings name a file or its folder. Asking whether a file exists opens nothing."""
    by_name = {name: path for path in paths for name in PurePosixPath(path).parts[-2:]}
    return {
        one: by_name[part]
        for one in references.definitions
        for text in one.strings
        for part in re.split(r"[/\\]", text)
        if part in by_name
    }


def _readers(references: References, changed: Collection[str]) -> list[Definition]:
    names = {PurePosixPath(path).name for path in changed if not path.endswith(".py")}
    return [
        d for d in references.definitions if any(n in text for text in d.strings for n in names)
    ]


def _is_read_by_others(references: References, statement: Definition) -> bool:
    """A new constant that the project never names is there for a library, as a setting is."""
    is_constant = statement.kind == "statement" and not statement.text.startswith(
        ("def ", "class ")
    )
    users = (user for user in references.users(statement) if user is not statement)
    return is_constant and not _is_test_file(statement.path) and not any(users)


def between(
    base: Path, head: Path, changed: Sequence[str], python_files: Iterable[str], project: Path
) -> Change:
    """`python_files` are head's, and `project` is the project's folder within each tree."""
    sources = {path: _read(head, path) for path in python_files} if changed else {}
    after = {path: outline.parse(path, source) for path, source in sources.items()}
    before = {path: outline.parse(path, _read(base, path)) for path in changed if path in after}
    references = References(after)
    docstrings_count = any(map(_READS_DOCSTRINGS.search, sources.values()))
    present = [path for path in changed if trees.has(base, path) != trees.has(head, path)]
    data = [path for path in present if not path.endswith(".py")]
    functions, modules, new_imports, dependents = [], set(), {}, _naming(references, data)
    for path, old in before.items():
        new, texts = after[path], _functions(old)
        edited = {label for label, text in _functions(new).items() if texts.get(label) != text}
        functions += [one for one in new.definitions if one.is_function and one.label in edited]
        is_new_module = path in present and not _is_test_file(path)
        reworded = docstrings_count and old.docstrings != new.docstrings and path not in present
        added = _only_in(new, old)
        is_setting = any(_is_read_by_others(references, one) for one in added)
        if is_new_module or reworded or is_setting or _statements_differ(path, old, new):
            modules.add(path)
        if imports := [one.label for one in added if one.kind == "import" and not one.is_harmless]:
            new_imports[path] = imports
        for one in (*added, *_only_in(old, new)) if path not in present else ():
            users = (u for u in references.users(one) if u.path == path or one.kind != "import")
            dependents |= {
                u: min(one.names) for u in users if u not in added and u not in functions
            }
    modules |= {one.path for one in dependents if not one.is_function}
    return Change(
        _acts_on_everything(base, head, changed, project),
        references,
        before,
        frozenset(functions),
        modules,
        new_imports,
        {one: name for one, name in dependents.items() if one.is_function},
        references.leading_to(functions),
        references.leading_to([*_readers(references, changed), *dependents]),
        [path for path in changed if (head / path).is_file()],
        data,
    )
