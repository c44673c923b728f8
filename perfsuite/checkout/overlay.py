"""Showing the user's data beneath each side's tree, copy-on-write, through Linux's overlayfs.

The mounts exist in a private namespace, which a small process holds open. This file is also that
process's script, so its top level imports only the standard library.
"""

import ctypes
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_RECURSIVE_SLAVE = 0x4000 | 0x80000
_SCRIPT = (sys.executable, "-I", "-S", __file__)


def _has_mounts_below(root: Path) -> bool:
    """An overlay would show those as empty folders."""
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    points = (
        re.sub(rb"\\(\d{3})", lambda m: bytes([int(m[1], 8)]), line.split()[4]) for line in lines
    )
    return any(point.startswith(os.fsencode(root) + b"/") for point in points)


def mount(
    layers: Sequence[tuple[Path, Path]],
    hidden: Mapping[Path, Sequence[str]],
    scratch: Path,
    watch: Callable[[int], None],
) -> tuple[str, ...] | None:
    """Show each of the user's folders beneath a side's. `hidden` has what a tree must not show.

    Returns the words that run a command where the mounts are, or None if the system refuses.
    """
    from perfsuite.runtime import system

    if not system.LINUX or not Path("/proc/self/mountinfo").exists():
        return None
    if any(_has_mounts_below(lower) for lower, _ in layers):
        return None
    plan = {
        "layers": [list(map(str, layer)) for layer in layers],
        "hidden": {str(tree): names for tree, names in hidden.items()},
        "scratch": str(scratch),
    }
    done = subprocess.run(
        [*_SCRIPT, "mount"], input=json.dumps(plan), capture_output=True, text=True
    )
    if done.returncode:
        return None
    watch(int(done.stdout))
    return (*_SCRIPT, "enter", done.stdout.strip())


def seen_through(prefix: Sequence[str], path: Path) -> Path:
    """The way to `path` as the commands that start with `prefix` see it."""
    return Path("/proc", prefix[-1], "root", path.relative_to(path.anchor)) if prefix else path


def _call(name: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), name)


def _unshare() -> str:
    """Returns the mount option that the new namespace needs."""
    user, group = os.geteuid(), os.getegid()
    with suppress(OSError):
        _call("unshare", _NEW_MOUNTS)
        return ""
    _call("unshare", _NEW_USERS | _NEW_MOUNTS)
    for name, text in (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {user} 1"),
        ("gid_map", f"{group} {group} 1"),
    ):
        Path("/proc/self", name).write_text(text)
    return ",userxattr"


def _hide(tree: Path, name: str) -> None:
    """With the folders that it leaves empty, which Python would import as packages."""
    path = tree / name
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    for folder in path.parents[: len(Path(name).parts) - 1]:
        if not folder.is_dir() or any(entry.name != "__pycache__" for entry in folder.iterdir()):
            return
        shutil.rmtree(folder)


def _hold(
    layers: Sequence[Sequence[str]], hidden: Mapping[str, Sequence[str]], scratch: str
) -> None:
    option = _unshare()
    _call("mount", None, b"/", None, ctypes.c_ulong(_RECURSIVE_SLAVE), None)
    for number, (lower, tree) in enumerate(layers):
        (work := Path(scratch, str(number))).mkdir(parents=True)
        Path(tree).mkdir(parents=True, exist_ok=True)
        # By descriptor, because a comma or colon in a path would end the option.
        folders = [os.open(folder, os.O_RDONLY) for folder in (lower, tree, work)]
        options = "lowerdir=/proc/self/fd/{},upperdir=/proc/self/fd/{},workdir=/proc/self/fd/{}"
        _call(
            "mount",
            b"overlay",
            os.fsencode(tree),
            b"overlay",
            ctypes.c_ulong(0),
            (options.format(*folders) + option).encode(),
        )
    for tree, names in hidden.items():
        for name in names:
            _hide(Path(tree), name)
    if pid := os.fork():
        os.setpgid(pid, pid)
        print(pid)
        return
    os.closerange(0, 3)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pause()


def _enter(holder: str, command: Sequence[str]) -> None:
    folder = Path.cwd()
    for kind in ("user", "mnt"):
        theirs = Path("/proc", holder, "ns", kind)
        if theirs.readlink() != Path("/proc/self/ns", kind).readlink():
            _call("setns", os.open(theirs, os.O_RDONLY), 0)
    os.chdir(folder)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(command[0], list(command))


if __name__ == "__main__":
    if sys.argv[1] == "mount":
        _hold(**json.load(sys.stdin))
    else:
        _enter(sys.argv[2], sys.argv[3:])
