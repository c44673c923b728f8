"""The files in a real, untidy folder."""

import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path

from perfsuite.errors import PerfsuiteError
from perfsuite.results.finding import Finding

Note = Callable[[Finding], None]

_LITTER = ("thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found")


def _entries(folder: str, note: Note) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            kept = [e for e in entries if e.name[0] != "." and e.name.lower() not in _LITTER]
    except OSError as error:
        note(Finding("unreadable", f"{error.strerror}; check its permissions", folder))
        return []
    return sorted(kept, key=lambda entry: entry.name)


def _kind(entry: os.DirEntry[str]) -> str:
    """A dead link counts as a file, so that it is named. A pipe would block its reader."""
    try:
        if entry.is_dir():
            return "folder"
        return "file" if entry.is_file() or not Path(entry).exists() else "other"
    except OSError:
        return "file"


def walk(
    root: Path, note: Note, *, without: Path | None = None, rng: random.Random | None = None
) -> Iterator[str]:
    """In order of name, or shuffled by `rng`. Links are followed, each folder once."""
    if not root.is_dir():
        what = "is not a folder" if root.exists() else "does not exist"
        raise PerfsuiteError(f"{root} {what}; name a folder on this machine")
    seen = {os.path.realpath(without)} if without else set()
    real, linked = [str(root)], list[str]()
    while real or linked:
        folder = (real or linked).pop()
        if (place := os.path.realpath(folder)) in seen:
            continue
        # A link to a folder above the root would bring in the other splits, or the whole disk.
        if place != os.path.realpath(root) and root.resolve().is_relative_to(place):
            continue
        seen.add(place)
        entries = _entries(folder, note)
        if rng:
            rng.shuffle(entries)
        for entry in reversed(entries):
            if _kind(entry) == "folder":
                (linked if entry.is_symlink() else real).append(entry.path)
        yield from (entry.path for entry in entries if _kind(entry) == "file")


def opening(path: str, size: int = 132) -> bytes:
    """A file's first bytes, or none."""
    try:
        with Path(path).open("rb", buffering=0) as file:
            return file.read(size)
    except OSError:
        return b""
