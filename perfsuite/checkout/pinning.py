"""Giving each side its own environment when their pins differ."""

from collections.abc import Callable

from perfsuite.checkout import pin_files
from perfsuite.checkout.environments import Origin
from perfsuite.checkout.sources import NAMES, Sources
from perfsuite.errors import PerfsuiteError


def _build(
    sources: Sources, files: list[str], python: str, announce: Callable[[str], None]
) -> dict[str, str]:
    base, head = (pin_files.read(sources.tree(name), files) for name in NAMES)
    differing = sorted(name for name in base | head if base.get(name) != head.get(name))
    if not differing:
        return {}
    origin = Origin.of(python, sources.repository.root / sources.within)
    present = origin.versions()
    # A package that both sides pin, yet nobody installed, is for other work such as the docs.
    differing = [one for one in differing if one in present or (one in base) != (one in head)]
    pythons = {}
    for name, pinned in zip(NAMES, (base, head), strict=True) if differing else ():
        announce(f"building {name}'s environment")
        wanted = [f"{one}=={pinned[one]}" for one in differing if one in pinned]
        pythons[name] = origin.build(origin.resolve(wanted) if wanted else {})
    return pythons


def follow(
    sources: Sources, python: str, announce: Callable[[str], None]
) -> tuple[dict[str, str], list[str]]:
    """Each side's interpreter, and notes for the report."""
    files = pin_files.among(
        sources.changed, sources.project("head").relative_to(sources.tree("head"))
    )
    shared, listed = dict.fromkeys(NAMES, python), ", ".join(files)
    if files and not sources.merged.pins:
        return shared, [f"With pins = false, the change to {listed} was not applied."]
    try:
        own = _build(sources, files, python, announce)
    except PerfsuiteError as error:
        raise PerfsuiteError(
            f"{sources.named_as_users(str(error))}\nTo compare in the installed environment "
            "instead, set `pins = false` in [tool.perfsuite], in a change of its own."
        ) from None
    return own or shared, [
        f"The pins in {listed} differ, so each side got its own packages."
    ] if own else []
