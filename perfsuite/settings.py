"""`[tool.perfsuite]` in pyproject.toml."""

import difflib
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfsuite.errors import PerfsuiteError
from perfsuite.files import MIB, read_text

DEVICES = ("cpu", "gpu")
TIERS = ("default", "full")

Parser = Callable[[Any], Any]


@dataclass(frozen=True)
class Settings:
    device: str | None = None


def one_of(choices: Collection[str]) -> Parser:
    def parse(value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise PerfsuiteError(f"{value!r} is not a choice; use one of {', '.join(choices)}")
        return value.lower()

    return parse


_SETTINGS: dict[str, Parser] = {"device": one_of(DEVICES)}
_MARKER: dict[str, Parser] = {"device": one_of(DEVICES), "tier": one_of(TIERS)}


def _parse_table(table: Any, parsers: Mapping[str, Parser], where: str) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise PerfsuiteError(f"{where} must be a table with keys from: {', '.join(parsers)}")
    parsed = {}
    for key, value in table.items():
        if key not in parsers:
            near = difflib.get_close_matches(key.lower(), parsers, n=1)
            remedy = f"did you mean {near[0]!r}?" if near else f"use one of {', '.join(parsers)}"
            raise PerfsuiteError(f"{where} has an unknown key {key!r}; {remedy}")
        try:
            parsed[key] = parsers[key](value)
        except PerfsuiteError as error:
            raise PerfsuiteError(f"{where}: {key}: {error}") from None
    return parsed


def parse_marker(options: Mapping[str, Any], test_id: str) -> dict[str, Any]:
    return _parse_table(options, _MARKER, f"the perf marker on {test_id}")


def find_table(folder: Path) -> tuple[Path, Any] | None:
    """The nearest pyproject.toml that has the table, looking no higher than the repository."""
    for parent in (folder, *folder.parents):
        path = parent / "pyproject.toml"
        # Another project's malformed file is not ours to refuse.
        if path.is_file() and b"perfsuite" in path.read_bytes().replace(b"\0", b""):
            try:
                tools = tomllib.loads(read_text(path, max_bytes=MIB)).get("tool")
            except (tomllib.TOMLDecodeError, RecursionError) as error:
                raise PerfsuiteError(f"{path} is not valid TOML ({error}); correct it") from None
            if isinstance(tools, dict) and "perfsuite" in tools:
                return path, tools["perfsuite"]
        if (parent / ".git").exists():
            break
    return None


def load(folder: Path) -> Settings | None:
    """None where the project has no `[tool.perfsuite]`."""
    if (found := find_table(folder)) is None:
        return None
    path, table = found
    return Settings(**_parse_table(table, _SETTINGS, f"[tool.perfsuite] in {path}"))
