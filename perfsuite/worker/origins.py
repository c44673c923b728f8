"""Making the project's modules come from this side's tree, and seeing whether they did."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any


def _inside(path: str, folder: str) -> bool:
    return os.path.normcase(path + os.sep).startswith(os.path.normcase(folder + os.sep))


def is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


def _in_checkout(path: str, repository: str) -> bool:
    """An environment may live inside the repository without being part of it."""
    prefixes = [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]
    nested = [one for one in prefixes if _inside(one, repository) and one != repository]
    return (
        _inside(path, repository)
        and not is_installed(path[len(repository) :])
        and not any(_inside(path, prefix) for prefix in nested)
    )


def _moved(path: str, repository: str, tree: str) -> str | None:
    real = os.path.realpath(path)
    if _in_checkout(real, repository) and not _inside(real, tree):
        return tree + real[len(repository) :]
    return None


class _Redirector:
    """Sends what an editable install's import hook finds in the checkout to the side's tree."""

    def __init__(self, finders: list[Any], repository: str, tree: str) -> None:
        self._finders, self._repository, self._tree = finders, repository, tree

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        for finder in self._finders:
            spec = finder.find_spec(name, path, target)
            moved = spec and spec.origin and _moved(spec.origin, self._repository, self._tree)
            if moved and Path(moved).exists():
                return importlib.util.spec_from_file_location(name, moved)
            if moved:
                usual = importlib.machinery.PathFinder.find_spec(name, path)
                if usual is None:
                    raise ModuleNotFoundError(f"No module named {name!r}", name=name)
                return usual
        return None


def redirect(repository: str, tree: str, roots: list[str]) -> None:
    moved = {entry: _moved(entry, repository, tree) for entry in sys.path}
    first = [*roots, *filter(None, moved.values())]
    sys.path[:] = [*first, *(entry for entry, new in moved.items() if not new)]
    # For the interpreters that tests start.
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    kept = [entry for entry in inherited if entry and not _moved(entry, repository, tree)]
    os.environ["PYTHONPATH"] = os.pathsep.join([*first, *kept])
    hooks = [one for one in sys.meta_path if "editable" in getattr(one, "__module__", "")]
    if hooks:
        sys.meta_path.insert(0, _Redirector(hooks, repository, tree))


def module_files(names: Iterable[str]) -> dict[str, str]:
    found = {}
    for name in names:
        # Asking a lazy module for an attribute would load it.
        with suppress(AttributeError, KeyError):
            file = object.__getattribute__(sys.modules[name], "__dict__")["__file__"]
            if isinstance(file, str) and not name.startswith((__package__, "__m")):
                found[name] = file
    return found


def strays(files: Mapping[str, str], job: Mapping[str, Any]) -> dict[str, str]:
    """Modules from the user's checkout, and installed copies of files that the change touches."""
    found = {}
    for name, file in files.items():
        if _inside(file, job["tree"]):
            continue
        changed = name in job["changed"] and Path(file).name == job["changed"][name]
        if changed or (not is_installed(file) and _moved(file, job["repository"], job["tree"])):
            found[name] = os.path.realpath(file)
    return found
