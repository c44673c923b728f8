import gzip
import json
import struct

import pytest
import tensorflow as tf

from perfsuite.data.formats import framing
from perfsuite.workloads import checkpoints

PNG = tf.io.encode_png(tf.zeros((8, 8, 3), tf.uint8)).numpy()


def example(image=PNG, **numbers):
    made = tf.train.Example()
    made.features.feature["image"].bytes_list.value.append(image)
    for name, value in (numbers or {"label": 1}).items():
        kind = "int64_list" if isinstance(value, int) else "float_list"
        getattr(made.features.feature[name], kind).value.append(value)
    return made.SerializeToString()


STRIDE = len(example()) + 16


def shard(path, records=None, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in [example()] * 5 if records is None else records:
            writer.write(record)
    return path


@pytest.fixture
def check(cli, tmp_path_factory):
    def run(*args):
        output = tmp_path_factory.mktemp("out") / "result.json"
        code, _ = cli("check", *args, "--json", output)
        run.result = json.loads(output.read_text()) if output.exists() else {"findings": []}
        return code, [(one["kind"], one["offset"]) for one in run.result["findings"]]

    return run


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_sound_shards_pass_and_a_cut_one_does_not(check, tmp_path, compression):
    paths = [shard(tmp_path / f"한-0000{n}-of-00002", None, compression) for n in (0, 1)]
    (tmp_path / "._한-00000-of-00002").write_text("x")
    (tmp_path / "notes.txt").write_text("x")

    assert check("records", tmp_path, "--expect", 10) == (0, [("litter", None)])
    (tmp_path / "._한-00000-of-00002").unlink()
    assert check.result["files"][0]["compression"] == (compression or "none")
    assert check("records", tmp_path / "한-*", "--expect", 11) == (1, [("count", None)])
    paths[1].write_bytes(paths[1].read_bytes()[:-3])
    assert check("records", tmp_path) == (1, [("truncated", (5 if compression else 4) * STRIDE)])
    paths[1].unlink()
    assert check("records", paths[0]) == (1, [("missing_shard", None)])


@pytest.mark.parametrize(("within", "count"), [(2, 3), (40, 5)], ids=["length", "content"])
def test_a_flipped_byte_is_placed(check, tmp_path, within, count):
    data = bytearray(shard(path := tmp_path / "a.tfrecord").read_bytes())
    data[3 * STRIDE + within] ^= 1
    path.write_bytes(data)

    assert check("records", path, "--no-decode") == (1, [("damaged", 3 * STRIDE)])
    assert check.result["checked"]["records"] == count


def test_schemas_and_images(check, tmp_path):
    odd = [
        example(PNG[:-30] + bytes(30)),
        example(b"x" * len(PNG)),
        example(other=1),
        example(label=0.5),
    ]
    path = shard(tmp_path / "a.tfrecord", [example()] * 5 + odd)
    schemas = [("schema", 7 * STRIDE), ("schema", 8 * STRIDE)]

    assert check("records", path, "--no-decode") == (1, schemas)
    assert check("records", path)[1] == schemas + [("undecodable", n * STRIDE) for n in (5, 6)]


def test_odd_files(check, tmp_path):
    length = struct.pack("<Q", 2**60)
    sound = shard(tmp_path / "sound").read_bytes()
    for data, found in (
        (length + struct.pack("<I", framing.checksum(length)), (1, [("too_large", 0)])),
        (b"", (1, [("empty", None)])),
        (b"no record at all", (1, [("damaged", 0)])),
        (gzip.compress(sound) * 2, (0, [])),
    ):
        (tmp_path / "a.tfrecord").write_bytes(data)
        assert check("records", tmp_path / "a.tfrecord") == found
    (tmp_path / "empty").mkdir()
    assert [check("records", tmp_path / name)[0] for name in ("empty", "absent")] == [2, 2]


def test_checkpoints(check, tmp_path):
    for split in ("train", "test"):
        (tmp_path / "run" / split).mkdir(parents=True)
        for index in range(checkpoints.FILES_PER_SPLIT):
            (tmp_path / "run" / split / f"{index}.bin").touch()
    checkpoints._run_all(tmp_path / "run", "train")
    folder = (tmp_path / "run").rename(tmp_path / "실험 [1]")

    assert check("checkpoint", folder / "saver_local_file_list") == (0, [])
    assert check("checkpoint", folder / "tf2_weights_only.index") == (0, [])
    assert check("checkpoint", folder) == (1, [("file_list", None), ("iterator_state", None)])
    assert "/train/" in check.result["findings"][0]["message"]
    data = next(folder.glob("tf2_weights_only.data*"))
    data.write_bytes(b"x" + data.read_bytes()[1:])
    assert check("checkpoint", folder / "tf2_weights_only") == (1, [("damaged", None)])
    assert check("checkpoint", folder / "train")[0] == 2


def test_a_file_in_a_saved_iterators_buffer_is_named(check, tmp_path):
    iterator = iter(tf.data.Dataset.from_tensor_slices(["/train/a.png"] * 9).shuffle(4))
    next(iterator)
    prefix = tf.train.Checkpoint(iterator=iterator).write(str(tmp_path / "saved"))

    assert check("checkpoint", prefix) == (1, [("iterator_state", None)])
    assert "such as /train/a.png" in check.result["findings"][0]["message"]


def test_zlib_shards_that_were_joined(check, tmp_path):
    path = shard(tmp_path / "a.tfrecord", None, "ZLIB")
    path.write_bytes(path.read_bytes() * 2)

    assert check("records", path) == (1, [("damaged", 5 * STRIDE)])


def test_tfds_metadata_with_a_template_an_absent_split_and_damage(check, tmp_path):
    (tmp_path / "train").mkdir()
    path, info = shard(tmp_path / "train/toy-00000.tfrecord"), tmp_path / "dataset_info.json"
    template = {"filepathTemplate": "{SPLIT}/{DATASET}-{SHARD_INDEX}.{FILEFORMAT}"}

    def found(*counts, cut=None):
        splits = [
            {"name": n, "shardLengths": [c]} | template
            for n, c in zip(("train", "test"), counts, strict=False)
        ]
        info.write_text(json.dumps({"name": "toy", "splits": splits})[:cut])
        return [kind for kind, _ in check("records", tmp_path)[1]]

    assert [found("5"), found("6"), found("5", cut=-9), found("5", "2")] == [
        [],
        ["count"],
        ["damaged"],
        ["missing_shard"],
    ]
    assert check("records", path) == (0, [])
