"""The running perfsuite as a wheel, because no index has it for a runner to fetch."""

import base64
import hashlib
import io
import zipfile
from importlib import metadata
from pathlib import Path

import perfsuite

_WHEEL = b"Wheel-Version: 1.0\nGenerator: perfsuite\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def wheel() -> tuple[str, bytes]:
    """Its file name and content."""
    installed, package = metadata.distribution("perfsuite"), Path(perfsuite.__file__).parent
    info = f"perfsuite-{installed.version}.dist-info"
    files = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = _WHEEL
    record = [f"{info}/RECORD,,\n"]
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record.append(f"{name},sha256={digest},{len(data)}\n")
    files[f"{info}/RECORD"] = "".join(record).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return f"perfsuite-{installed.version}-py3-none-any.whl", buffer.getvalue()
