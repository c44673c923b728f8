"""Which files are opened and written, by Linux's inotify. Python's own hooks miss native code."""

from __future__ import annotations

import os
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from . import gauges

MAX_FOLDERS = 2000
"""Watched for writes, from the top down. Some systems allow a user only 8,192 watches."""

_CLOSE_WRITE, _CLOSE_NOWRITE, _OPEN, _MOVED_TO, _CREATE = 0x8, 0x10, 0x20, 0x80, 0x100
_OVERFLOW, _IS_FOLDER, _ONCE = 0x4000, 0x40000000, 0x80000000
_EVENT = struct.Struct("iIII")


class _Inotify:
    def __init__(self) -> None:
        start = gauges.libc("inotify_init1")
        self._descriptor = start(os.O_NONBLOCK | os.O_CLOEXEC) if start else -1
        self._paths: dict[int, set[str]] = {}
        self.complete = self._descriptor >= 0

    def add(self, path: str, mask: int) -> None:
        if self._descriptor >= 0:
            number = gauges.libc("inotify_add_watch")(self._descriptor, os.fsencode(path), mask)
            self._paths.setdefault(number, set()).add(path)
            self.complete &= number >= 0 or not os.access(path, os.R_OK)

    def events(self) -> Iterator[tuple[str, str, int]]:
        """The watched path, the name within it if it is a folder, and what happened."""
        with suppress(OSError):
            while data := os.read(self._descriptor, 2**16):
                at = 0
                while at < len(data):
                    number, mask, _, length = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + length
                    name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
                    paths = {""} if mask & _OVERFLOW else self._paths.get(number, ())
                    yield from ((path, name, mask) for path in tuple(paths))

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._descriptor)


class Reads:
    """A file's watch ends at its first event and is renewed later, so a hot loop pays once."""

    def __init__(self) -> None:
        self._inotify = _Inotify()
        self._masks: dict[str, int] = {}
        self.close = self._inotify.close

    def add(self, path: str, *, is_folder: bool = False, is_written: bool = False) -> None:
        mask = _OPEN if is_folder else _ONCE | (_CLOSE_NOWRITE if is_written else _OPEN)
        self._inotify.add(path, self._masks.setdefault(path, mask))

    def take(self) -> set[str]:
        """The files opened and folders listed since the last call. In doubt, all of them."""
        events = list(self._inotify.events())
        if not self._inotify.complete or any(mask & _OVERFLOW for _, _, mask in events):
            return set(self._masks)
        # A file that is replaced or removed loses its watch, and that is an event too.
        for path in {path for path, name, _ in events if not name}:
            self._inotify.add(path, self._masks[path])
        return {p for p, name, mask in events if not name and mask & (_OPEN | _CLOSE_NOWRITE)}


class Writes:
    """The files written under `tree`, and directly in `temporary`."""

    def __init__(self, tree: str, temporary: str) -> None:
        self._inotify, self._temporary = _Inotify(), temporary
        self._room = MAX_FOLDERS
        self.close = self._inotify.close
        self._inotify.add(temporary, _CLOSE_WRITE | _MOVED_TO)
        self._watch(tree)

    def _watch(self, top: str) -> list[str]:
        """Returns the files that are there already."""
        files, waiting = [], deque([Path(top)])
        while waiting and self._room > 0:
            folder = waiting.popleft()
            if folder.name in (".git", "__pycache__") or os.path.lexists(folder / "pyvenv.cfg"):
                continue
            self._room -= 1
            self._inotify.add(str(folder), _CLOSE_WRITE | _MOVED_TO | _CREATE)
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(Path(entry))
                    else:
                        files.append(entry.path)
        return files

    def take(self) -> set[str] | None:
        """Those since the last call, or None if there were too many to follow."""
        written: set[str] = set()
        events = list(self._inotify.events())
        for folder, name, mask in events:
            if name and not mask & _IS_FOLDER:
                written.add(str(Path(folder, name)))
            elif name and folder != self._temporary:
                written.update(self._watch(str(Path(folder, name))))
        lost = not self._inotify.complete or any(mask & _OVERFLOW for _, _, mask in events)
        return None if lost else written
