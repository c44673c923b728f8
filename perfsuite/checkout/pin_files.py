"""The exact versions that a tree's requirement and lock files ask for."""

import json
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from perfsuite.errors import PerfsuiteError
from perfsuite.files import MIB, read_text

MAX_BYTES = 64 * MIB
_LISTS = ("*requirements*.txt", "*constraints*.txt", "requirements/*.txt")
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock*.toml")


def among(changed: Collection[str], project: Path) -> list[str]:
    """Those of the changed files that hold pins for `project`, a path within the repository."""

    def is_ours(path: Path, pattern: str) -> bool:
        folder = path.parents[pattern.count("/")] if len(path.parts) > pattern.count("/") else path
        within = path.relative_to(folder).as_posix().lower()
        return project.is_relative_to(folder) and fnmatch(within, pattern) and path.name[0] != "."

    patterns = ("pyproject.toml", *_LISTS, "pipfile.lock", *_LOCKS)
    found = (name for pattern in patterns for name in changed if is_ours(Path(name), pattern))
    return list(dict.fromkeys(found))


def _locked(document: Any) -> Iterator[str]:
    for package in document.get("package", document.get("packages", [])):
        source = package.get("source", {})
        if "version" in package and (not source or source.keys() & {"registry", "reference"}):
            markers = package.get("resolution-markers") or [package.get("marker")]
            if not markers[0] or any(Marker(one).evaluate({"extra": ""}) for one in markers):
                yield f"{package['name']}=={package['version']}"


def _lines(path: Path) -> Iterator[Any]:
    text, name = read_text(path, max_bytes=MAX_BYTES), path.name.lower()
    if name.endswith(".txt"):
        yield from (re.split(r"\s(#|--|\\)", line)[0] for line in text.splitlines())
    elif name == "pipfile.lock":
        for group in ("develop", "default"):
            packages = json.loads(text).get(group, {})
            yield from (one + packages[one].get("version", "") for one in packages)
    elif name == "pyproject.toml":
        document = tomllib.loads(text)
        project = document.get("project", {})
        for groups in (document.get("dependency-groups"), project.get("optional-dependencies")):
            yield from (line for group in (groups or {}).values() for line in group)
        yield from project.get("dependencies", [])
    else:
        yield from _locked(tomllib.loads(text))


def read(tree: Path, files: Collection[str]) -> dict[str, str]:
    """Versions by package. A later file wins, so a lock file overrules a list."""
    pins = {}
    for name in files:
        try:
            lines = list(_lines(tree / name)) if (tree / name).is_file() else []
        except (ValueError, AttributeError, LookupError, TypeError, RecursionError) as error:
            raise PerfsuiteError(f"cannot read the pins in {name} ({error})") from None
        for line in lines:
            # Options, paths and comments are no requirements.
            with suppress(ValueError):
                wanted = Requirement(str(line).strip())
                exact = [one.version for one in wanted.specifier if one.operator in ("==", "===")]
                applies = not wanted.marker or wanted.marker.evaluate({"extra": ""})
                if exact and "*" not in exact[0] and applies:
                    pins[str(canonicalize_name(wanted.name))] = exact[0]
    return pins
