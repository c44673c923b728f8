"""Importing perfsuite's own modules in a project that has one named like a standard module."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _is_within(place: object, root: Path) -> bool:
    path = Path(str(place)).resolve()
    is_installed = any(
        path.is_relative_to(Path(p).resolve()) for p in (sys.prefix, sys.base_prefix)
    )
    return place is not None and path.is_relative_to(root) and not is_installed


def _take(names: set[str]) -> dict[str, object]:
    loaded = [name for name in sys.modules if name.partition(".")[0] in names]
    return {name: sys.modules.pop(name) for name in loaded}


@contextmanager
def preferred(root: Path) -> Iterator[None]:
    """In here the standard ones win. Afterwards the tests get what plain pytest would give them."""
    root, path = root.resolve(), list(sys.path)
    own = [entry for entry in path if _is_within(entry, root)]
    folders = {root, root / "src", root / "tests", *map(Path, own)}
    files = (
        file for folder in folders for file in (*folder.glob("*.py"), *folder.glob("*/__init__.py"))
    )
    names = {file.parent.name if file.stem == "__init__" else file.stem for file in files}
    shadowed = {
        name
        for name in names & sys.stdlib_module_names - {"__main__"}
        if name not in sys.modules or _is_within(getattr(sys.modules[name], "__file__", None), root)
    }
    hidden = _take(shadowed)
    sys.path[:] = sorted(path, key=own.__contains__) if shadowed else path
    try:
        yield
    finally:
        sys.path[:] = path
        _take(shadowed)
        sys.modules.update(hidden)  # type: ignore[arg-type]
