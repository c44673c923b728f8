"""`[tool.perfsuite]` in pyproject.toml, and the options of the `perf` marker."""

import difflib
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perfsuite.errors import PerfsuiteError
from perfsuite.files import MIB, read_text

DEVICES = ("cpu", "gpu")
TIERS = ("default", "full")

Parser = Callable[[Any], Any]

_NUMBER = r"(\d{1,9}(?:\.\d*)?|\.\d+)"
_SECONDS = {"s": 1, "m": 60, "h": 3600}
_BYTES = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_FLOOR_UNITS: dict[str, Mapping[str, float]] = {
    **dict.fromkeys(("peak_memory", "device_memory", "leak"), _BYTES),
    "first_call": {"ms": 1e-3, "s": 1},
}
_METRICS = (*_FLOOR_UNITS, "traces", "graph_nodes")


@dataclass(frozen=True)
class Acceptance:
    id: str
    ratio: float
    reason: str
    metric: str | None = None
    """None covers every metric but `output`."""

    def covers(self, test_id: str) -> bool:
        """Only `*` is special, because ids are full of brackets."""
        first, *others = self.id.split("*")
        if not others or not test_id.startswith(first):
            return test_id == self.id
        rest = test_id.removeprefix(first)
        for part in others[:-1]:
            if part not in rest:
                return False
            rest = rest[rest.index(part) + len(part) :]
        return rest.endswith(others[-1])


@dataclass(frozen=True)
class Settings:
    device: str | None = None
    limit: float = 0.05
    budget: float = 600.0
    timeout: float = 120.0
    strict: bool = False
    setup: str | None = None
    exclusive: bool = False
    fork: bool = True
    accept: tuple[Acceptance, ...] = ()
    limits: dict[str, float | None] = field(default_factory=dict)
    """By metric. None turns it off."""
    floors: dict[str, float] = field(default_factory=dict)
    same_output: bool = False
    tolerance: float = 1e-4
    pins: bool = True


def percentage(value: Any) -> float:
    match = isinstance(value, str) and re.fullmatch(rf"{_NUMBER} *%", value.strip())
    if not match or not float(match[1]):
        raise PerfsuiteError(f'{value!r} is not a percentage above 0; write it as in "7.5%"')
    return float(match[1]) / 100


def duration(value: Any) -> float:
    """Seconds, from `90`, `90s`, `10m` or `1h30m`."""
    text = str(value).strip().lower()
    text += "s" if re.fullmatch(_NUMBER, text) else ""
    parts = re.findall(rf"{_NUMBER}([smh])", text)
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    if not seconds or "".join(map("".join, parts)) != text:
        raise PerfsuiteError(f'{value!r} is not a duration above 0; write it as in "90s" or "10m"')
    return seconds


def _switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise PerfsuiteError(f"{value!r} is neither true nor false; write one, without quotes")
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise PerfsuiteError(f"{value!r} is not text; write some, in quotes")
    return value


def _ratio(value: Any) -> float:
    if not isinstance(value, int | float) or not 1 < value < 1e12:
        raise PerfsuiteError(f"{value!r} is not a number above 1; 1.3 accepts 30% slower")
    return float(value)


def _acceptances(entries: Any) -> tuple[Acceptance, ...]:
    if not isinstance(entries, list):
        raise PerfsuiteError("start each entry with [[tool.perfsuite.accept]]")
    keys: dict[str, Parser] = {"id": _text, "ratio": _ratio, "reason": _text}
    tables = [_parse_table(entry, keys | {"metric": _text}, "an entry") for entry in entries]
    tables = [{"ratio": 1.0} | one if one.get("metric") == "output" else one for one in tables]
    if missing := [key for table in tables for key in keys if key not in table]:
        raise PerfsuiteError(f"an entry has no {missing[0]}; give id, ratio and reason")
    return tuple(Acceptance(**table) for table in tables)


def _metric_limit(metric: str, value: Any) -> float | None:
    if value == "off" or value is False:
        return None
    return 0.0 if value == "0%" and metric not in _FLOOR_UNITS else percentage(value)


def _floor(metric: str, value: Any) -> float:
    units = _FLOOR_UNITS.get(metric, {"": 1})
    match = re.fullmatch(rf"{_NUMBER} *([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in units:
        example = {"first_call": '"50ms"'}.get(metric, '"10MB"' if "b" in units else "2")
        raise PerfsuiteError(f"{value!r} is no floor for {metric}; write it as in {example}")
    return float(match[1]) * units[match[2]]


def _by_metric(parse: Callable[[str, Any], Any]) -> Parser:
    """Any other name is taken for a declared count, unless it is nearly a metric's."""

    def parse_all(table: Any) -> dict[str, Any]:
        if not isinstance(table, Mapping):
            raise PerfsuiteError(f"{table!r} is not a table by metric: {', '.join(_METRICS)}")
        if other := {"time", "output"} & table.keys():
            raise PerfsuiteError(f"{min(other)} is not set here; use `limit` or `same_output`")
        for name in map(str, table):
            near = difflib.get_close_matches(name.lower(), _METRICS, n=1, cutoff=0.75)
            if near and name not in _METRICS:
                raise PerfsuiteError(f"{name!r} is no metric; did you mean {near[0]!r}?")
        return {str(name): parse(name, value) for name, value in table.items()}

    return parse_all


def _tolerance(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1:
        raise PerfsuiteError(f"{value!r} is not a number from 0 to 1; write it as in 1e-4")
    return float(value)


def one_of(choices: Collection[str]) -> Parser:
    def parse(value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise PerfsuiteError(f"{value!r} is not a choice; use one of {', '.join(choices)}")
        return value.lower()

    return parse


_PER_TEST: dict[str, Parser] = {
    "device": one_of(DEVICES),
    "limit": percentage,
    "exclusive": _switch,
    "limits": _by_metric(_metric_limit),
    "floors": _by_metric(_floor),
    "same_output": _switch,
    "tolerance": _tolerance,
}
_MARKER = _PER_TEST | {"tier": one_of(TIERS)}
_SETTINGS = _PER_TEST | {
    "budget": duration,
    "timeout": duration,
    "strict": _switch,
    "setup": _text,
    "fork": _switch,
    "pins": _switch,
    "accept": _acceptances,
}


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


def _readable(table: Any, parsers: Mapping[str, Parser]) -> dict[str, Any]:
    parsed: dict[str, Any] = {}
    for key, value in table.items() if isinstance(table, Mapping) else ():
        with suppress(PerfsuiteError):
            parsed |= _parse_table({key: value}, parsers, key)
    return parsed


def parse_marker(options: Mapping[str, Any], test_id: str) -> dict[str, Any]:
    return _parse_table(options, _MARKER, f"the perf marker on {test_id}")


def readable_marker(options: Mapping[str, Any]) -> dict[str, Any]:
    """For a marker that the user cannot correct, or that may be the project's own."""
    return _readable(options, _MARKER)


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


def load_readable(folder: Path) -> Settings:
    """For a past revision: a mistake there must not block the change that corrects it."""
    with suppress(PerfsuiteError):
        if found := find_table(folder):
            return Settings(**_readable(found[1], _SETTINGS))
    return Settings()
