"""Damaged shards, and shards read with the wrong compression, never pass as whole."""

import pytest
import tensorflow as tf

from perfsuite.testing import PerfsuiteError, check_shard
from perfsuite.workloads import records
from perfsuite.workloads.codecs import CODECS

COMPRESSIONS = pytest.mark.parametrize("codec", ["raw", "gzip", "zlib"])


@pytest.fixture
def shards(perf_triples, tmp_path, codec):
    pairs = [(one.image, one.mask) for one in perf_triples(4, size=(32, 32))]
    return records.write_plain(pairs, tmp_path, CODECS[codec])


def kinds(shards, compression=None):
    compression = shards.codec.compression if compression is None else compression
    findings = check_shard(shards.paths[0], compression=compression, expected=shards.count)
    return [finding.kind for finding in findings]


def cut(path, fraction):
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * fraction)])


@COMPRESSIONS
def test_a_whole_shard_passes(shards):
    assert kinds(shards) == []


@COMPRESSIONS
def test_control_a_shard_cut_inside_a_record(shards):
    cut(shards.paths[0], 0.6)

    assert kinds(shards) in (["damaged"], ["count"])


@pytest.mark.parametrize("codec", ["raw"])
def test_control_a_shard_cut_between_records_fools_only_a_bare_reader(shards):
    cut(shards.paths[0], 0.5)

    assert len(list(tf.data.TFRecordDataset(str(shards.paths[0])))) == 2
    assert kinds(shards) == ["count"]
    with pytest.raises(PerfsuiteError, match="read 2 records where 4 were written"):
        list(records.read_plain(shards))
    with pytest.raises(tf.errors.FailedPreconditionError):
        list(records.read_tuned(shards))


@COMPRESSIONS
def test_control_a_flipped_byte(shards):
    data = bytearray(shards.paths[0].read_bytes())
    data[len(data) // 2] ^= 0xFF
    shards.paths[0].write_bytes(data)

    assert kinds(shards) == ["damaged"]


@pytest.mark.parametrize(
    ("codec", "claimed"),
    [("raw", "GZIP"), ("gzip", ""), ("gzip", "ZLIB"), ("zlib", "GZIP"), ("gzip", "gzip")],
)
def test_control_the_wrong_compression_type(shards, claimed):
    assert kinds(shards, claimed) == ["compression"]
