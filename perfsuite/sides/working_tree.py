"""Which of the files in a checkout are its source, and which only lie there."""

import functools
import os
from fnmatch import fnmatch
from pathlib import Path

from perfsuite.files import MIB
from perfsuite.sides.git import Repository

MAX_COPIED_BYTES = 64 * MIB
MAX_COPIED_FILES = 2000

_LITTER = (
    *("__pycache__", "*.pyc", ".*_cache", ".benchmarks", ".hypothesis", ".tox", ".nox"),
    *(".coverage*", ".DS_Store", "._*", "Thumbs.db", "node_modules", ".idea", ".vscode"),
)
BUILD_PRODUCTS = ("build", "dist", "target", "*.so", "*.so.*", "*.pyd", "*.dll", "*.dylib", "*.o")


@functools.lru_cache(maxsize=4096)
def is_litter(path: Path) -> bool:
    """A cache, a stray system file or an environment."""
    return any(fnmatch(path.name, pattern) for pattern in _LITTER) or any(
        os.path.lexists(path / sign) for sign in ("pyvenv.cfg", "conda-meta")
    )


def _in_litter(root: Path, name: str) -> bool:
    return any(is_litter(root / part) for part in (Path(name), *Path(name).parents[:-1]))


def is_large(path: Path) -> bool:
    size = 0
    for count, file in enumerate(path.rglob("*") if path.is_dir() else [path]):
        size += file.lstat().st_size
        if size > MAX_COPIED_BYTES or count > MAX_COPIED_FILES:
            return True
    return False


def _untracked(repository: Repository, *options: str) -> list[str]:
    names = repository.listing("ls-files", "--others", "--exclude-standard", *options)
    return [name.rstrip("/") for name in names if not _in_litter(repository.root, name)]


def _bulky(repository: Repository) -> list[str]:
    """Untracked data sets and weights, which are treated as if git ignored them."""
    root = repository.root
    return [
        name
        for name in _untracked(repository, "--directory")
        if is_large(root / name) and not any((root / name).rglob("*.py"))
    ]


def source_files(repository: Repository) -> list[str]:
    """Tracked and untracked. A submodule or nested repository is one entry."""
    bulky = tuple(f"{name}/" for name in _bulky(repository))
    untracked = [name for name in _untracked(repository) if not f"{name}/".startswith(bulky)]
    names = dict.fromkeys([*repository.listing("ls-files", "--cached"), *untracked])
    return [name for name in names if os.path.lexists(repository.root / name)]


def extras(repository: Repository) -> list[str]:
    """Files and folders that no commit holds but tests may need, such as data."""
    ignored = _untracked(repository, "--ignored", "--directory")
    # git also lists a folder that is not ignored itself, if all that it holds is.
    holders = {parent.as_posix() for name in ignored for parent in Path(name).parents}
    return [
        name
        for name in (*ignored, *_bulky(repository))
        if name not in holders and not any(fnmatch(Path(name).name, one) for one in BUILD_PRODUCTS)
    ]


def nested(repository: Repository, name: str) -> Repository | None:
    path = repository.root / name
    return Repository(path) if not path.is_symlink() and os.path.lexists(path / ".git") else None
