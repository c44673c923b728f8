"""Giving each side its own environment when their pins differ."""

from perfsuite.errors import PerfsuiteError
from perfsuite.gate.workspace import NAMES, Workspace
from perfsuite.report.progress import Step
from perfsuite.sides import pins
from perfsuite.sides.environments import Origin


def _apply(space: Workspace, files: list[str]) -> None:
    base, head = (pins.read(space.tree(name), files) for name in NAMES)
    differing = sorted(name for name in base | head if base.get(name) != head.get(name))
    if not differing:
        return
    origin = Origin.of(space.pythons["head"], space.request.folder)
    present = origin.versions()
    # A package that both sides pin, yet nobody installed, is for other work such as the docs.
    differing = [one for one in differing if one in present or (one in base) != (one in head)]
    if not differing:
        return
    for name, pinned in zip(NAMES, (base, head), strict=True):
        space.request.show(Step(f"building {name}'s environment", 0, 0))
        wanted = [f"{one}=={pinned[one]}" for one in differing if one in pinned]
        space.pythons[name] = origin.build(origin.resolve(wanted) if wanted else {})
    space.notes.append(f"The pins in {', '.join(files)} differ, so each side got its own packages.")


def follow_pins(space: Workspace) -> None:
    request = space.request
    files = pins.pin_files(space.changed, space.project("head").relative_to(space.tree("head")))
    if not files or not request.pins or request.base_python or request.head_python:
        return
    if not space.chosen.pins:
        space.notes.append(f"With pins = false, the change to {', '.join(files)} was not applied.")
        return
    try:
        _apply(space, files)
    except PerfsuiteError as error:
        raise PerfsuiteError(
            f"{space.named_as_users(str(error))}\nTo compare in the installed environment "
            "instead, set `pins = false` in [tool.perfsuite]."
        ) from None
