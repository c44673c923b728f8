"""From two trees to one roster, refusing what would make the comparison meaningless."""

from pathlib import Path
from typing import Any

from perfsuite import settings
from perfsuite.errors import PerfsuiteError
from perfsuite.gate import roster
from perfsuite.gate.bench import Bench
from perfsuite.gate.process import LostError
from perfsuite.gate.side import Side
from perfsuite.gate.workspace import Workspace


def refuse_strays(space: Workspace, bench: Bench) -> None:
    for side, other in (bench.sides, bench.sides[::-1]):
        for module, file in side.strays.items():
            in_checkout = Path(file).is_relative_to(space.repository.root) and (
                "site-packages" not in file
            )
            if in_checkout or other.strays.get(module) == file:
                raise PerfsuiteError(
                    f"{side.name} imported `{module}` from {file} and not from its own tree, so "
                    "both sides would run the same code; name the folder that holds it in "
                    "pytest's `pythonpath`, and remove any absolute path to it"
                )


def _collection(space: Workspace, side: Side) -> dict[str, Any]:
    """If pytest cannot start at all, that is a failure of every test."""
    try:
        return side.collection()
    except LostError as lost:
        detail = space.named_as_users(lost.detail)
        lines = [line.removeprefix("E ").strip() for line in detail.splitlines()]
        errors = [line for line in lines if "rror" in line]
        reason = f"pytest cannot collect ({[lost.reason, *lines[-1:], *errors][-1][:300]})"
        problem = {"id": "", "status": "failed", "reason": reason, "detail": detail}
        return {"tests": [], "problems": [problem], "paths": [], "unmatched": [], "lost": detail}


def _refuse_bad_usage(space: Workspace, base: dict[str, Any], head: dict[str, Any]) -> None:
    for name, found in (("base", base), ("head", head)):
        cannot_run = "install pytest and pytest-benchmark" in found.get("lost", "")
        if cannot_run or ("lost" in base and "lost" in head and name == "head"):
            raise PerfsuiteError(
                f"pytest cannot collect on {name if cannot_run else 'either side'}. Check that "
                "`pytest --collect-only` works with the same arguments; a project that must be "
                f"built needs `setup` in [tool.perfsuite]. It printed:\n{found['lost']}"
            )
    unmatched = [one for one in head["unmatched"] if one in base["unmatched"]]
    if unmatched and not (head["problems"] or base["problems"]):
        raise PerfsuiteError(f"{unmatched[0]} selects no test on either side; check the path")
    is_ours = settings.find_table(space.cwd("head")) is not None
    for test in head["tests"]:
        if is_ours or "limit" in test["options"]:
            settings.parse_marker(test["options"], test["id"])


def collect(space: Workspace, bench: Bench) -> tuple[list[roster.Entry], list[str]]:
    """The roster, and the words among pytest's arguments that are paths."""
    one_at_a_time = space.chosen.exclusive and not space.chosen.fork
    found = []
    for side in () if one_at_a_time else bench.sides:
        side.start()
    for side in bench.sides:
        found.append(_collection(space, side))
        if one_at_a_time:
            side.stop()
    _refuse_bad_usage(space, *found)
    catalogues = (
        roster.Catalogue.read(message, space.settings[side.name])
        for message, side in zip(found, bench.sides, strict=True)
    )
    entries = roster.match(*catalogues)
    if (only := space.request.only) is not None:
        entries = [entry for entry in entries if entry.id in only]
    return entries, [space.named_as_users(path) for path in found[1]["paths"]]
