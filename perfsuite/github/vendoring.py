"""The running perfsuite as a wheel, because no index has it for a runner to fetch."""

import tempfile
from importlib import metadata
from pathlib import Path

import perfsuite

_WHEEL = b"Wheel-Version: 1.0\nGenerator: perfsuite\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def wheel() -> tuple[str, bytes]:
    """Its file name and content."""
    from wheel.wheelfile import WheelFile

    installed, package = metadata.distribution("perfsuite"), Path(perfsuite.__file__).parent
    name = f"perfsuite-{installed.version}-py3-none-any.whl"
    with tempfile.TemporaryDirectory() as folder:
        with WheelFile(Path(folder, name), "w") as archive:
            for path in sorted(package.rglob("*")):
                if path.is_file() and "__pycache__" not in path.parts:
                    archive.write(str(path), path.relative_to(package.parent).as_posix())
            for part in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
                archive.writestr(
                    f"{archive.dist_info_path}/{part}", installed.read_text(part) or ""
                )
            archive.writestr(f"{archive.dist_info_path}/WHEEL", _WHEEL)
        return name, Path(folder, name).read_bytes()
