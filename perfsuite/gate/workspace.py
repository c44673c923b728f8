"""The temporary folder in which both sides' trees are made ready to run."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from perfsuite import settings
from perfsuite.errors import PerfsuiteError
from perfsuite.gate.reaper import Reaper
from perfsuite.gate.request import Request
from perfsuite.gate.side import Launch
from perfsuite.results.gate_result import SideInfo
from perfsuite.settings import Settings
from perfsuite.sides import git, trees, working_tree

NAMES = ("base", "head")
"""Of equal length, because the size of the environment shifts a process's stack."""

_INHERITED = ("PYTEST_CURRENT_TEST", "PYTEST_XDIST", "COV_CORE_", "COVERAGE_PROCESS_")


@dataclass
class Workspace:
    repository: git.Repository
    folder: Path
    reaper: Reaper
    request: Request
    sides: dict[str, SideInfo]
    pythons: dict[str, str]
    settings: dict[str, Settings] = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def tree(self, name: str) -> Path:
        return self.folder / name / "tree" / self.repository.root.name

    def cwd(self, name: str) -> Path:
        return self.tree(name) / self.request.folder.resolve().relative_to(self.repository.root)

    def project(self, name: str) -> Path:
        """The nearest folder that looks like a project's root."""
        cwd, tree = self.cwd(name), self.tree(name)
        for folder in (cwd, *cwd.parents[: len(cwd.parts) - len(tree.parts)]):
            if any((folder / one).exists() for one in ("pyproject.toml", "setup.py", "setup.cfg")):
                return folder
        return cwd

    def identity(self) -> list[str | None]:
        """What every shard of one run shares. Untracked files may be a runner's own."""
        head = self.sides["head"].commit
        edits = None if head else self.repository.ask("diff-index", "-p", "HEAD")
        return [self.sides["base"].commit, head or self.repository.commit("HEAD"), edits]

    def named_as_users(self, text: str) -> str:
        for name in NAMES:
            text = text.replace(str(self.tree(name)), str(self.repository.root))
        return text

    @property
    def chosen(self) -> Settings:
        """How to judge comes from base, so a change cannot loosen it; how to run, from head."""
        base, head, request = self.settings["base"], self.settings["head"], self.request
        return replace(
            head,
            limit=base.limit,
            budget=request.budget or max(base.budget, head.budget),
            timeout=request.timeout or head.timeout,
            strict=request.strict or base.strict or head.strict,
            accept=tuple(one for one in head.accept if one not in base.accept),
        )

    def environment(self, name: str) -> dict[str, str]:
        env = {k: v for k, v in git.environment().items() if not k.startswith(_INHERITED)}
        temporary = str(self.folder / name / "tmp")
        programs = str(Path(self.pythons[name]).parent)
        return env | {
            **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temporary),
            "PATH": os.pathsep.join([programs, env.get("PATH", os.defpath)]),
            "PWD": str(self.cwd(name)),
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        }

    def _moved(self, name: str, words: tuple[str, ...]) -> list[str]:
        """Absolute paths into the checkout, pointed at this side's tree."""
        root, tree = self.repository.root, self.tree(name)

        def move(word: str) -> str:
            match = re.fullmatch(r"(--[\w-]+=)?(.*?)(::.*)?", word, re.DOTALL)
            assert match
            option, path, test = match.groups("")
            if Path(path).is_absolute() and Path(os.path.realpath(path)).is_relative_to(root):
                return f"{option}{tree / Path(os.path.realpath(path)).relative_to(root)}{test}"
            return word

        return [move(word) for word in words]

    def launch(self, name: str) -> Launch:
        project, chosen = self.project(name), self.chosen
        source = project / "src"
        roots = [source] if source.is_dir() and not (source / "__init__.py").exists() else []
        job = {
            "repository": str(self.repository.root),
            "tree": str(self.tree(name)),
            "folder": str(self.folder / name),
            "roots": [str(root) for root in (*roots, project)],
            "changed": trees.changed_modules(self.changed, *map(self.tree, NAMES)),
            "args": self._moved(name, self.request.pytest_args),
            "paths": self._moved(name, self.request.paths),
            "basetemp": str(self.folder / name / "tmp" / "pytest"),
            "device": chosen.device,
        }
        place = (self.cwd(name), self.folder / name, self.environment(name))
        return Launch(self.pythons[name], *place, job, chosen.timeout, chosen.fork)


def interpreter(given: str | None, flag: str) -> str:
    """Not resolved: following a virtual environment's link would leave the environment."""
    found = shutil.which(given) if given else sys.executable
    if not found:
        raise PerfsuiteError(f"{flag} {given} is not a program; give the path of a python")
    return str(Path(found).absolute())


def _revisions(repository: git.Repository, request: Request) -> dict[str, SideInfo]:
    head = SideInfo("working tree")
    if request.head:
        head = SideInfo(request.head, repository.resolve(request.head))
    if request.base_is_head:
        return {"base": head, "head": head}
    if request.base:
        return {"base": SideInfo(request.base, repository.resolve(request.base)), "head": head}
    if not repository.commit("HEAD"):
        raise PerfsuiteError("the repository has no commit to compare with; commit first")
    commit, branch = repository.merge_base(head.commit or "HEAD")
    return {"base": SideInfo(f"merge base with {branch}", commit), "head": head}


def _copy_sources(space: Workspace) -> None:
    repository = space.repository
    for name, side in space.sides.items():
        (space.folder / name / "tmp").mkdir(parents=True)
        if side.commit:
            trees.export(repository, side.commit, space.tree(name))
        else:
            trees.copy_working_tree(repository, space.tree(name))
    space.changed = trees.changed_files(*map(space.tree, NAMES))
    extras = working_tree.extras(repository)
    for name in NAMES:
        trees.add_extras(repository, extras, space.tree(name))
        trees.anchor_links(repository, space.tree(name))
        space.cwd(name).mkdir(parents=True, exist_ok=True)
    if extras:
        more = f" and {len(extras) - 5} more" if extras[5:] else ""
        shared = ", ".join(extras[:5]) + more
        space.notes.append(f"Both sides were given the same files from outside git: {shared}.")


def _read_settings(space: Workspace) -> None:
    try:
        head = settings.load(space.cwd("head")) or Settings()
    except PerfsuiteError as error:
        raise PerfsuiteError(space.named_as_users(str(error))) from None
    space.settings = {"base": settings.load_readable(space.cwd("base")), "head": head}
    if limit := space.request.limit:
        space.settings = {name: replace(one, limit=limit) for name, one in space.settings.items()}


def set_up(space: Workspace, name: str) -> None:
    """Run the side's `setup` command. A base from before there was one borrows head's."""
    command = space.settings[name].setup or space.settings["head"].setup
    if not command:
        return
    log = space.folder / name / "setup.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=space.project(name),
            env=space.environment(name),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    space.reaper.watch(process.pid)
    if process.wait():
        printed = log.read_text(encoding="utf-8", errors="replace").strip()[-2000:]
        raise PerfsuiteError(
            f"the setup command exited with status {process.returncode} on {name}; "
            f"correct `setup` in [tool.perfsuite]. It printed:\n{space.named_as_users(printed)}"
        )


@contextmanager
def prepared(request: Request) -> Iterator[Workspace]:
    repository = git.Repository.around(request.folder)
    sides = _revisions(repository, request)
    pythons = {
        "base": interpreter(request.base_python, "--base-python"),
        "head": interpreter(request.head_python, "--head-python"),
    }
    folder = Path(tempfile.mkdtemp(prefix="perfsuite-")).resolve()
    space = Workspace(repository, folder, Reaper(folder), request, sides, pythons)
    try:
        try:
            _copy_sources(space)
        except OSError as error:
            raise PerfsuiteError(
                f"cannot copy the project to {folder}: {error}; make room, or set TMPDIR"
            ) from None
        _read_settings(space)
        yield space
    finally:
        space.reaper.close()
