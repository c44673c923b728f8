"""What the tests of `perfsuite pack` share."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def pack(cli, tmp_path, monkeypatch):
    """The names that the printed code defines, with the records as `rows`, or else the refusal."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        shutil.rmtree("out", ignore_errors=True)
        code, printed = cli("pack", "i", "out", *words)
        if code:
            return printed
        exec((names := json.loads(Path("out/manifest.json").read_text()))["code"], names)
        sets = names.get("datasets", {"": names["dataset"]}).values()
        names["rows"] = {
            row["name"].decode(): row for found in sets for row in found.as_numpy_iterator()
        }
        assert cli("check", "records", "out", "--source", "i")[0] == 0
        return names

    return run


@pytest.fixture
def save():
    def run(path, pixels=None, palette=None, turn=None):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(list(path.encode())).integers(
            256, size=(12, 16, 3), dtype="u1"
        )
        picture, exif = Image.fromarray(noise if pixels is None else pixels), Image.Exif()
        if palette:
            picture.putpalette(palette)
        if turn:
            exif[0x0112] = turn
        picture.save(path, exif=exif)
        return np.asarray(picture)

    return run


@pytest.fixture
def column():
    def run(found, key):
        return {name: row[key].tolist() for name, row in found["rows"].items()}

    return run


@pytest.fixture
def unwrapped():
    def run(refusal):
        assert isinstance(refusal, str), "it was packed"
        return " ".join(refusal.split())

    return run
