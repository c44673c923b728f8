import errno
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from pydicom import Dataset, uid

from perfsuite.data.packing import records, shard_files
from perfsuite.data.readers import storage

ALL = ("images", "out", "--masks", "masks", "--metadata", "meta", "--shards", 3)


def manifest(folder="out"):
    return json.loads(Path(folder, "manifest.json").read_text())


def read_back(folder="out"):
    """With the code that `pack` printed."""
    exec(manifest(folder)["code"], names := {})
    return {one["name"].decode(): one for one in names["dataset"].as_numpy_iterator()}


def shards(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.tfrecord-*")}


@pytest.fixture
def run(cli, tmp_path):
    def run(*args):
        code, run.printed = cli(*args, "--json", tmp_path / "r.json")
        found = json.loads((tmp_path / "r.json").read_text())["findings"] if code < 2 else []
        return code, {(one["kind"], one["path"]) for one in found}

    return run


@pytest.mark.parametrize("encoding", records.ENCODINGS)
def test_the_printed_code_reads_back_what_was_packed(run, triples, encoding):
    assert run("pack", *ALL, "--encoding", encoding) == (0, set())

    assert manifest()["code"].strip() in run.printed
    assert sorted(shards()) == [f"data.tfrecord-0000{n}-of-00003" for n in range(3)]
    assert [one["records"] for one in manifest()["shards"]] == [4, 4, 4]
    found = read_back()
    assert sorted(found) == sorted(triples) != list(found)
    for name, (image, mask) in triples.items():
        number = int(Path(name).stem)
        error = np.abs(found[name]["image"] * 1.0 - image).mean()
        assert 0 < error < 10 if encoding == "jpeg" else error == 0
        assert np.array_equal(found[name]["target"], mask)
        assert json.loads(found[name]["metadata"]) == {"n": number}
        assert found[name]["label"] == number % 2
    assert run("check", "records", "out", "--source", "images") == (0, set())


def test_files_as_people_save_them_give_the_same_shards(run, triples):
    run("pack", *ALL)
    clean = shards()
    shutil.rmtree("out")
    Path("meta/cat/0.json").write_bytes(b'\xef\xbb\xbf{"n": 0}\r\n')
    Path("masks/cat/2.png").rename("masks/cat/2_MASK.PNG")
    for litter in ("images/.DS_Store", "masks/cat/Thumbs.db", "meta/cat/._0.json"):
        Path(litter).write_text("x")

    assert run("pack", *ALL)[0] == 0
    assert {n: r["metadata"] for n, r in read_back().items()}["cat/0.png"] == b'{"n": 0}\n'
    assert sum(map(len, shards().values())) == sum(map(len, clean.values()))


@pytest.mark.parametrize(
    ("path", "content", "kind", "named"),
    [
        ("images/cat/0.png", lambda data: data[:-40], "truncated", "images/cat/0.png"),
        ("masks/cat/0.png", None, "unpaired", "images/cat/0.png"),
        ("meta/cat/0.json", lambda data: b"{", "unreadable", "meta/cat/0.json"),
    ],
)
def test_a_bad_file_is_named_and_left_out_only_when_asked(run, triples, path, content, kind, named):
    Path(path).write_bytes(content(Path(path).read_bytes())) if content else Path(path).unlink()

    assert run("pack", *ALL) == (1, {(kind, named)})
    assert not shards()
    assert run("pack", *ALL, "--skip-bad") == (0, {(kind, named)})
    assert read_back().keys() == triples.keys() - {"cat/0.png"}
    assert run("check", "records", "out", "--source", "images")[0] == 0


def test_an_encoder_that_changes_a_pixel_is_caught(run, triples, monkeypatch):
    encode = records._encoded

    def spoiled(content):
        content.pixels, content.original = content.pixels.copy(), None
        content.pixels[3, 3, 0] ^= 1
        return encode(content)

    monkeypatch.setattr(records, "_encoded", spoiled)

    assert run("pack", *ALL)[0] == 2
    assert "does not match" in run.printed
    assert not shards()


def test_nothing_is_overwritten(run, triples):
    run("pack", *ALL)
    before = shards()

    assert run("pack", *ALL)[0] == 0
    assert run("pack", *ALL, "--encoding", "raw")[0] == 2
    Path("out/manifest.json").unlink()
    assert run("pack", *ALL, "--seed", 1)[0] == 2
    assert "nothing is overwritten" in run.printed
    assert shards() == before
    assert run("pack", "images", "images/out")[0] == 2


@pytest.mark.parametrize("where", [(shard_files, "write"), (storage, "rename")], ids=lambda w: w[1])
def test_it_resumes_after_a_full_disk(run, triples, monkeypatch, where):
    run("pack", "images", "whole", *ALL[2:])
    real, calls, room = getattr(*where), [], [2]

    def limited(*args):
        if len(calls) == room[0]:
            raise OSError(errno.ENOSPC, "No space left on device")
        calls.append(args)
        return real(*args)

    monkeypatch.setattr(*where, limited)
    monkeypatch.setattr("perfsuite.data.readers.parallel.cores", lambda: 1)

    assert run("pack", *ALL)[0] == 2
    assert "No space left" in run.printed
    assert shards().items() <= shards("whole").items()
    assert not Path("out/manifest.json").exists()
    room[0] = 99
    assert run("pack", *ALL)[0] == 0
    assert shards() == shards("whole")
    assert len(calls) == {"write": 3, "rename": 4}[where[1]]
    assert len(list(Path("out").iterdir())) == 4


def test_changes_to_the_source_and_the_shards_are_named(run, triples):
    run("pack", *ALL)
    shutil.copy("masks/cat/2.png", "masks/cat/0.png")
    for folder, suffix in (("images", "png"), ("masks", "png"), ("meta", "json")):
        Path(f"{folder}/cat/4.{suffix}").rename(f"{folder}/cat/40.{suffix}")
    shutil.copy("out/data.tfrecord-00000-of-00003", "out/data.tfrecord-00001-of-00003")

    assert run("check", "records", "out", "--source", "images") == (
        1,
        {
            ("changed", "masks/cat/0.png"),
            ("added", "images/cat/40.png"),
            ("lost", "images/cat/4.png"),
            ("shard_changed", "out/data.tfrecord-00001-of-00003"),
        },
    )


@pytest.mark.parametrize("details", [False, True])
def test_dicom_keeps_its_depth_and_rescaling_but_not_its_patient(run, tmp_path, details):
    scan, values = Dataset(), np.arange(3 * 64, dtype=np.int16).reshape(3, 8, 8) * 100 - 5000
    scan.SOPClassUID, scan.SOPInstanceUID = uid.CTImageStorage, "1.2.3"
    scan.PatientID, scan.RescaleSlope, scan.RescaleIntercept = "SECRET-7", 2, -1024
    scan.set_pixel_data(values, "MONOCHROME2", 16)
    (tmp_path / "in").mkdir()
    scan.save_as(tmp_path / "in/a.dcm", enforce_file_format=True)

    assert run("pack", tmp_path / "in", tmp_path / "out", *["--patient-details"] * details)[0] == 0

    found = read_back(tmp_path / "out")["a.dcm"]
    slope, intercept = (found[f"rescale_{name}"][:, None, None] for name in ("slope", "intercept"))
    assert np.array_equal(found["image"][..., 0] * slope + intercept, 2 * values - 1024)
    assert np.array_equal(found["image"][..., 0], 2 * values - 1024)
    exec(manifest(tmp_path / "out")["code"], names := {})
    stored = tf.data.TFRecordDataset(names["files"], manifest(tmp_path / "out")["compression"])
    assert (b"SECRET-7" in next(stored.as_numpy_iterator())) == details
    assert "SECRET-7" not in json.dumps(manifest(tmp_path / "out"))


def test_mixed_depths_and_channels_are_read_as_they_look(run, tmp_path):
    (tmp_path / "in").mkdir()
    deep = np.arange(64, dtype=np.uint16).reshape(8, 8) * 1000
    alpha = np.arange(256, dtype=np.uint8).reshape(8, 8, 4)
    palette = Image.fromarray(alpha[..., :3]).quantize(8)
    Image.fromarray(deep).save(tmp_path / "in/deep.tif")
    Image.fromarray(alpha).save(tmp_path / "in/alpha.png")
    palette.save(tmp_path / "in/palette.png")

    assert run("pack", tmp_path / "in", tmp_path / "lossy", "--encoding", "jpeg")[0] == 1
    assert run("pack", tmp_path / "in", tmp_path / "out")[0] == 0

    found = read_back(tmp_path / "out")
    on_white = Image.alpha_composite(Image.new("RGBA", (8, 8), "white"), Image.fromarray(alpha))
    assert np.array_equal(found["deep.tif"]["image"], np.dstack([deep] * 3))
    assert np.allclose(found["alpha.png"]["image"] / 257, on_white.convert("RGB"), atol=1)
    assert np.array_equal(found["palette.png"]["image"] / 257, palette.convert("RGB"))


def save(files):
    for name, value in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), value).save(name)


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        (["p_test.png", "p_training.png"], ["p_test.png"]),
        (["1.jpg", "1.png"], ["1.png"]),
        (["cat/7.png", "dog/8.png"], ["dog/7.png", "dog/8.png"]),
        (["a.png", "b.png", "c.png", "d.png"], ["a_flip.png", "b_flip.png", "c.png", "d.png"]),
    ],
)
def test_no_image_gets_anothers_mask(run, triples, images, masks):
    save({f"i/{name}": 9 for name in images} | {f"m/{name}": 1 for name in masks})

    code, found = run("pack", "i", "out", "--masks", "m")

    assert (code, {kind for kind, _ in found}) == (1, {"unpaired"})


def test_names_that_differ_only_in_an_affix_and_an_empty_class(run, triples):
    names = {"cat/1_test.png": 1, "cat/1_training.png": 2}
    save({f"{folder}/{name}": value for folder in "im" for name, value in names.items()})
    Path("i/bee").mkdir()

    assert run("pack", "i", "out", "--masks", "m") == (0, set())
    assert {name: one["target"].max() for name, one in read_back().items()} == names
    assert manifest()["classes"] == ["bee", "cat"]


def test_a_masks_ids_are_never_stretched_or_lost(run, triples):
    save({"i/a.png": 9, "m/a.png": 0})
    Image.fromarray(np.eye(8, dtype=bool)).save("m/a.png")

    assert run("pack", "i", "out", "--masks", "m")[0] == 0
    assert np.array_equal(read_back()["a.png"]["target"][..., 0], np.eye(8))
    Image.fromarray(np.dstack([np.zeros((8, 8, 3), "u1"), np.eye(8, dtype="u1")])).save("m/a.png")
    assert run("pack", "i", "alpha", "--masks", "m") == (1, {("stray_class", "m/a.png")})


@pytest.mark.parametrize("name", ["b.ppm", "IM0002", "bands.tif"])
def test_what_cannot_be_read_whole_is_never_left_out_unasked(run, triples, name):
    save({"i/a.png": 9})
    Image.new("RGBX", (8, 8)).save(f"i/{name}") if "tif" in name else Path("i", name).touch()

    assert run("pack", "i", "out") == (1, {("unsupported", f"i/{name}")})


def test_a_fault_is_not_remembered_and_an_emptied_shard_is_no_fault(run, triples, monkeypatch):
    scan, values = Dataset(), np.arange(64, dtype="<u4").reshape(8, 8) * 2**26
    scan.SOPClassUID, scan.SOPInstanceUID = uid.CTImageStorage, "1.2.3"
    scan.set_pixel_data(np.zeros((8, 8), np.uint16), "MONOCHROME2", 16)
    scan.BitsAllocated, scan.BitsStored, scan.HighBit, scan.PixelData = 32, 32, 31, values.tobytes()
    Path("i").mkdir()
    scan.save_as("i/dose.dcm", enforce_file_format=True)
    del scan.Rows, scan.PixelData
    scan.save_as("i/cut.dcm", enforce_file_format=True)
    words = ("pack", "i", "out", "--encoding", "gzip", "--shards", 2)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pydicom", None)
        assert run(*words)[0] == 1

    assert run(*words, "--skip-bad") == (0, {("truncated", "i/cut.dcm")})
    assert np.array_equal(read_back()["dose.dcm"]["image"].squeeze(), values)
    assert run("check", "records", "out") == (0, set())


def test_shards_of_format_1_still_check_and_read(run, tmp_path, monkeypatch):
    monkeypatch.chdir(
        shutil.copytree(Path(__file__).parents[2] / "samples/pack_1", tmp_path / "set")
    )

    assert run("check", "records", "out", "--source", "images") == (0, set())
    assert {name: row["class"] for name, row in read_back().items()} == {
        "train/0.dcm": b"train",
        "train/1.dcm": b"train",
        "val/a.png": b"val",
    }
