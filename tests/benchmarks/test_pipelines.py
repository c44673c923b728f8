"""Is tf.data or TFRecord worth it? Each benchmark is one epoch of the same batches."""

import numpy as np
import pytest

from perfsuite.workloads import pipelines, records
from perfsuite.workloads.codecs import CODECS

pytestmark = pytest.mark.perf(device="cpu", same_output=True)

FULL = pytest.mark.perf(tier="full")


def sizes(title, names=("small", "medium", "20000")):
    """Each has a table of its own."""
    return [
        pytest.param(
            name,
            marks=[pytest.mark.benchmark(group=f"pipelines: {title}, {name}")]
            + [FULL] * (name != "small"),
        )
        for name in names
    ]


@pytest.fixture
def triples(perf_triples, data):
    distinct, repeats = {"small": (8, 4), "medium": (50, 20), "20000": (50, 400)}[data]
    return perf_triples(distinct, size=(128, 192) if data == "small" else (64, 64)) * repeats


@pytest.fixture
def expected(triples):
    return pipelines.fingerprints((one.image[None] / 255, one.mask[None]) for one in triples)


def write_shards(triples, folder):
    pairs = ((one.image, one.mask) for one in triples)
    return records.write_tuned(pairs, folder, CODECS["png"], shards=4)


SOURCES = {
    "python_sequence": lambda *data: pipelines.LooseFileSequence(pipelines.save_loose(*data)),
    "loose_files": lambda *data: pipelines.from_loose(pipelines.save_loose(*data)),
    "pickles": lambda *data: pipelines.from_pickles(pipelines.save_pickles(*data)),
    "tfrecord": lambda *data: pipelines.from_records(write_shards(*data)),
    "cached": lambda *data: pipelines.from_records(write_shards(*data), up_to="cache"),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("data", sizes("source"))
def test_source(perf, triples, expected, folder, source):
    batches = SOURCES[source](triples, folder)

    seen = perf(pipelines.fingerprints, batches, items=len(triples))

    np.testing.assert_allclose(seen, expected, atol=1e-6)


@pytest.mark.parametrize("step", pipelines.STEPS)
@pytest.mark.parametrize("data", sizes("each step added to those before"))
def test_step(perf, triples, expected, tmp_path, step):
    batches = pipelines.from_records(write_shards(triples, tmp_path), up_to=step)

    seen = perf(pipelines.fingerprints, batches, items=len(triples))

    np.testing.assert_allclose(seen, expected, atol=1e-6)


def total(slabs):
    return sum(np.asarray(slab).sum(dtype=np.float64) for slab in slabs)


@pytest.mark.parametrize("way", ["load_all", "stream"])
@pytest.mark.parametrize("data", sizes("volumes", ("small", "200mb")))
def test_volumes(perf, perf_volumes, tmp_path, data, way):
    size = {"small": (32, 192, 192), "200mb": (400, 512, 512)}[data]
    (volume,) = perf_volumes(1, size=size)
    pipelines.save_volumes([volume] * 3, tmp_path / "volumes.tfrecord")
    slabs = pipelines.stream_volumes(tmp_path / "volumes.tfrecord", size[1:])
    consume = total if way == "stream" else lambda slabs: total(list(slabs))

    seen = perf(consume, slabs, items=3, nbytes=3 * volume.nbytes)

    assert seen == 3 * volume.sum(dtype=np.float64)
