"""The running perfsuite as a light wheel, because no index has it for a runner to fetch."""

import tempfile
import tomllib
from email.message import Message
from pathlib import Path

import perfsuite
from perfsuite import suite

_WHEEL = "Wheel-Version: 1.0\nGenerator: perfsuite\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_FOLDER = "perfsuite_gate"


def _files(included: dict[str, str]) -> dict[str, Path]:
    """By name in the wheel. `included` is the table of light/pyproject.toml that places them."""
    package, files = Path(perfsuite.__file__).parent, {}
    for source, target in included.items():
        origin = (
            package if source == "../perfsuite" else (suite.root() / "light" / source).resolve()
        )
        for path in sorted(origin.rglob("*")) if origin.is_dir() else [origin]:
            within = path.relative_to(origin)
            is_shipped_suite = (
                origin == package
                and within.parts[0] == "suite"
                and (len(within.parts) > 2 or within.name in ("conftest.py", "pyproject.toml"))
            )
            if path.is_file() and "__pycache__" not in within.parts and not is_shipped_suite:
                files[Path(target, within).as_posix()] = path
    return files


def wheel() -> tuple[str, bytes]:
    """Its file name and content."""
    from wheel.wheelfile import WheelFile

    light = tomllib.loads((suite.root() / "light/pyproject.toml").read_text(encoding="utf-8"))
    project, build = light["project"], light["tool"]["hatch"]["build"]["targets"]["wheel"]
    fields = Message()
    fields["Metadata-Version"] = "2.1"
    for key in ("name", "version", "requires-python"):
        fields[key.title()] = project[key]
    for requirement in project["dependencies"]:
        fields["Requires-Dist"] = requirement
    groups = {"console_scripts": project["scripts"], **project["entry-points"]}
    points = "".join(f"[{group}]\nperfsuite = {groups[group]['perfsuite']}\n" for group in groups)
    name = f"{_FOLDER}-{project['version']}-py3-none-any.whl"
    with tempfile.TemporaryDirectory() as folder:
        with WheelFile(Path(folder, name), "w") as archive:
            for target, path in _files(build["force-include"]).items():
                archive.write(str(path), target)
            archive.writestr(f"{_FOLDER}.pth", f"{_FOLDER}\n")
            for part, text in (
                ("METADATA", fields),
                ("entry_points.txt", points),
                ("WHEEL", _WHEEL),
            ):
                archive.writestr(f"{archive.dist_info_path}/{part}", str(text))
        return name, Path(folder, name).read_bytes()
