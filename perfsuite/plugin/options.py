"""The `--perf-*` options. A project that does not use perfsuite may have its own of that name."""

from collections.abc import Collection
from typing import Any

import pytest

from perfsuite.settings_file import DEVICES, TIERS

_ADDED = pytest.StashKey[set[str]]()
_COMPARING = "With --benchmark-compare: "
OPTIONS: dict[str, dict[str, Any]] = {
    "device": {
        "choices": DEVICES,
        "help": "cpu hides every GPU; gpu makes it an error to run without one.",
    },
    "tier": {"choices": TIERS, "help": "full adds the tests marked perf(tier='full')."},
    "rebuild": {
        "action": "store_true",
        "help": _COMPARING
        + "restore all the baseline's packages, even those that no test imports.",
    },
    "all": {
        "action": "store_true",
        "help": _COMPARING + "hold every benchmark to the limit, reached or not.",
    },
    "debug": {
        "action": "store_true",
        "help": _COMPARING + "log what was reached, each pair and each decision.",
    },
}


def add(config: pytest.Config, parser: pytest.Parser, names: Collection[str]) -> None:
    config.stash[_ADDED] = set(names)
    for name in names:
        parser.getgroup("perfsuite").addoption(f"--perf-{name}", **OPTIONS[name])


def get(config: pytest.Config, name: str) -> Any:
    return config.getoption(f"perf_{name}") if name in config.stash.get(_ADDED, ()) else None
