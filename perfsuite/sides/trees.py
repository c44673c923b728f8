"""A private copy of each side's source."""

import filecmp
import os
import shutil
import sys
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path

from perfsuite.sides import working_tree
from perfsuite.sides.git import Repository


def _borrow_history(repository: Repository, commit: str | None, tree: Path) -> None:
    """Make `tree` a repository, for builds that ask git, whose objects are the user's."""
    tree.mkdir(parents=True, exist_ok=True)
    own, algorithm = Repository(tree), repository.run("rev-parse", "--show-object-format")
    own.run("init", "-q", "--template=", f"--object-format={algorithm}")
    objects = os.fsencode(repository.git_path("objects").resolve())
    (tree / ".git/objects/info/alternates").write_bytes(objects + b"\n")
    if (shallow := repository.git_path("shallow")).exists():
        shutil.copy(shallow, tree / ".git")
    tags = repository.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (tree / ".git/packed-refs").write_bytes(os.fsencode(f"{tags}\n".lstrip()))
    if origin := repository.ask("config", "remote.origin.url"):
        own.run("config", "remote.origin.url", origin)
    if commit:
        (tree / ".git/HEAD").write_text(commit + "\n")


def export(repository: Repository, commit: str, tree: Path) -> None:
    """Check `commit` out into `tree`, with the user's filters and checked-out submodules."""
    _borrow_history(repository, commit, tree)
    place = {"GIT_INDEX_FILE": str(tree / ".git/index"), "GIT_WORK_TREE": str(tree)}
    repository.run("read-tree", "--reset", "-u", "--no-recurse-submodules", commit, **place)
    for name, pinned in repository.submodules(commit).items():
        inner = working_tree.nested(repository, name)
        if inner and inner.commit(pinned):
            export(inner, pinned, tree / name)


def copy_working_tree(repository: Repository, tree: Path) -> None:
    commit = repository.commit("HEAD")
    _borrow_history(repository, commit, tree)
    if commit:
        Repository(tree).ask("read-tree", commit)
    for name in working_tree.source_files(repository):
        source = repository.root / name
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() or source.is_file():
            shutil.copy(source, tree / name, follow_symlinks=False)
        elif inner := working_tree.nested(repository, name):
            copy_working_tree(inner, tree / name)


def _unwanted(folder: str, names: list[str]) -> list[str]:
    return [
        name
        for name in names
        if working_tree.is_litter(path := Path(folder, name))
        or not (path.is_file() or path.is_dir())
        or any(fnmatch(name, pattern) for pattern in working_tree.BUILD_PRODUCTS)
    ]


def add_extras(repository: Repository, names: Collection[str], tree: Path) -> None:
    """Copy what is small, so that tests cannot change the user's; link what is large."""
    for name in names:
        source, target = repository.root / name, tree / name
        if os.path.lexists(target) or not os.access(source, os.R_OK):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink():
            target.symlink_to(source.readlink())
        elif working_tree.is_large(source):
            target.symlink_to(source)
        elif source.is_dir():
            shutil.copytree(source, target, symlinks=True, ignore=_unwanted)
        elif source.is_file():
            shutil.copy(source, target)


def anchor_links(repository: Repository, tree: Path) -> None:
    """A link out of the repository keeps its target; a link within it stays within `tree`."""
    for name in _entries(tree):
        link, original = tree / name, repository.root / name
        if not link.is_symlink():
            continue
        target = Path(os.path.normpath(original.parent / link.readlink()))
        if target != original and target.is_relative_to(repository.root):
            target = tree / target.relative_to(repository.root)
        link.unlink()
        link.symlink_to(target)


def _entries(tree: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(tree):
        folders[:] = [name for name in folders if name != ".git"]
        yield from (Path(folder, name).relative_to(tree).as_posix() for name in files + folders)


def changed_files(base: Path, head: Path) -> list[str]:
    def differs(name: str) -> bool:
        one, other = base / name, head / name
        if one.is_file() and other.is_file():
            return not filecmp.cmp(one, other, shallow=False)
        return one.is_file() != other.is_file()

    return sorted(filter(differs, {*_entries(base), *_entries(head)}))


def changed_modules(changed: Collection[str], base: Path, head: Path) -> dict[str, str]:
    """The file name behind each name by which a changed file could be imported."""
    found = {}
    for path in (Path(name) for name in changed if name.endswith(".py")):
        parts = path.parent.parts if path.name == "__init__.py" else path.with_suffix("").parts
        for start, top in enumerate(parts):
            above = Path(*parts[:start], "__init__.py")
            in_package = start and ((base / above).exists() or (head / above).exists())
            if not in_package and top not in sys.stdlib_module_names:
                found[".".join(parts[start:])] = path.name
    return found
