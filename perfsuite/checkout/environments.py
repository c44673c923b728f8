"""Copies of a Python environment with some packages moved, built by uv."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from perfsuite.checkout import environment_cache
from perfsuite.errors import PerfsuiteError

Moves = Mapping[str, str | None]
"""By package, the requirement that installs it, or None to remove it."""

_INSPECT = """
import json, os, site, sys, sysconfig
sites = [*site.getsitepackages(), site.getusersitepackages()]
on_path = [one for one in sys.path if one in sites and os.path.isdir(one)]
print(json.dumps([sys.version, *map(sysconfig.get_path, ("scripts", "purelib")), on_path]))
"""


def _python_in(environment: Path) -> str:
    return str(environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python"))


def _site_in(environment: Path) -> Path:
    return next(environment.glob("[Ll]ib/site-packages" if os.name == "nt" else "lib/*/site-*"))


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def installed(python: str) -> dict[str, metadata.Distribution]:
    """The packages of an environment that this module built."""
    found = metadata.distributions(path=[str(_site_in(Path(python).parents[1]))])
    return {canonicalize_name(one.name): one for one in found if one.metadata["Name"]}


@dataclass(frozen=True)
class Origin:
    """The user's environment, which is only ever read."""

    python: str
    version: str
    scripts: Path
    site: Path
    other_sites: tuple[str, ...]
    project: Path
    """Where uv looks for its settings, such as a private index."""

    @classmethod
    def of(cls, python: str, project: Path) -> "Origin":
        try:
            done = subprocess.run([python, "-c", _INSPECT], capture_output=True, check=True)
            version, scripts, site, sites = json.loads(done.stdout.splitlines()[-1])
        except (OSError, ValueError, IndexError, subprocess.CalledProcessError):
            raise PerfsuiteError(f"{python} does not run as Python; name an interpreter") from None
        others = tuple(one for one in sites if Path(one).resolve() != Path(site).resolve())
        return cls(python, version, Path(scripts), Path(site), others, project)

    def versions(self) -> dict[str, str]:
        found = list(metadata.distributions(path=[str(self.site), *self.other_sites]))
        return {canonicalize_name(d.name): d.version for d in found[::-1] if d.metadata["Name"]}

    def _uv(self, *args: str) -> str:
        from uv import find_uv_bin

        command = [find_uv_bin(), "--color=never", "--no-progress", *args]
        done = subprocess.run(command, cwd=self.project, capture_output=True)
        said = done.stderr.decode("utf-8", "replace")
        if done.returncode:
            raise PerfsuiteError(
                "uv cannot build the environment; check the versions, the network and uv's index "
                f"settings. It printed:\n{said.strip()[-2000:]}"
            )
        return said

    def _new(self, environment: Path) -> Path:
        self._uv("venv", "--no-project", "--relocatable", "--python", self.python, str(environment))
        for script in self.scripts.glob("*"):
            target = Path(_python_in(environment)).with_name(script.name)
            if script.is_file() and script.stat().st_size < 4096 and not target.exists():
                first, _, rest = script.read_bytes().partition(b"\n")
                # A test that starts a command must get its own side's packages.
                if first.startswith(b"#!" + os.fsencode(self.scripts / "python")):
                    target.write_bytes(b"#!/usr/bin/env python\n" + rest)
                    target.chmod(0o755)
        return _site_in(environment)

    def _copy(self) -> Path:
        """A true copy. Variants link to it, so no installer can write through to the user's."""

        def fill(environment: Path) -> None:
            site = self._new(environment)
            shutil.copytree(self.site, site, dirs_exist_ok=True, ignore_dangling_symlinks=True)
            lines = [f"import site; site.addsitedir({one!a})\n" for one in self.other_sites]
            (site / "perfsuite-origin.pth").write_text("".join(lines))

        stamps = [
            (path.name, path.lstat().st_mtime_ns)
            for path in sorted(self.site.glob("*"))
            if path.suffix in (".dist-info", ".egg-info", ".pth", ".py")
        ]
        return environment_cache.entry((self.python, self.version, self.other_sites, stamps), fill)

    def resolve(self, requirements: Iterable[str], *, newest: Iterable[str] = ()) -> Moves:
        """What must move for `requirements` to hold. Everything else stays where it is."""
        upgrades = [f"--upgrade-package={name}" for name in newest]
        place = ("--python", _python_in(self._copy()))
        said = self._uv("pip", "install", "--dry-run", *place, *upgrades, "--", *requirements)
        moves: dict[str, str | None] = {}
        for name, rest in re.findall(r"(?m)^ [+~] ([\w.-]+)(.*)", said):
            source = re.search(r"\(from (.+)\)| @ (.+)", rest)
            spec = f" @ {source[1] or source[2]}" if source else rest.strip()
            moves[canonicalize_name(name)] = name + spec
        return moves

    def build(self, moves: Moves) -> str:
        """The interpreter of a copy with exactly these moves."""
        copy = self._copy()
        wanted = sorted(filter(None, moves.values()))

        def fill(environment: Path) -> None:
            site = self._new(environment)
            shutil.rmtree(site)
            shutil.copytree(_site_in(copy), site, copy_function=_link)
            place = ("--python", _python_in(environment))
            self._uv("pip", "uninstall", *place, "--", *moves)
            if wanted:
                self._uv("pip", "install", "--no-deps", "--compile-bytecode", *place, "--", *wanted)

        # What lies behind a URL can change while its name does not.
        fleeting = time.time_ns() if any("@" in one for one in wanted) else 0
        key = (copy.name, sorted(moves), wanted, fleeting)
        return _python_in(environment_cache.entry(key, fill) if moves else copy)
