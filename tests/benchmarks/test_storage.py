"""From what latency do shards win? Each benchmark is one epoch from storage that gives 200 MB/s."""

import numpy as np
import pytest

from perfsuite.workloads import pipelines, slow_storage

pytestmark = pytest.mark.perf(device="cpu", same_output=True, tier="full")

SOURCES = {
    "loose_files": (pipelines.save_loose, slow_storage.from_loose),
    "pickles": (pipelines.save_pickles, slow_storage.from_pickles),
    "tfrecord": (slow_storage.save_shards, slow_storage.from_records),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "latency_ms",
    [
        pytest.param(ms, marks=pytest.mark.benchmark(group=f"storage: latency of {ms:2} ms"))
        for ms in (0, 1, 3, 10, 30)
    ],
)
def test_storage(perf, perf_triples, folder, latency_ms, source):
    triples = perf_triples(8, size=(128, 192)) * 32
    save, read = SOURCES[source]
    storage = slow_storage.Storage(latency_ms / 1000, bandwidth=200e6, readers=16)
    batches = read(storage, save(triples, folder))

    seen = perf(pipelines.fingerprints, batches, items=len(triples))

    expected = pipelines.fingerprints((one.image[None] / 255, one.mask[None]) for one in triples)
    np.testing.assert_allclose(seen, expected, atol=1e-6)
