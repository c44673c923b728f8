"""Which TFRecord encoding? Inputs are already in memory, so only the codec is timed."""

import numpy as np
import pytest

from perfsuite.testing import check_equal, check_psnr
from perfsuite.workloads import records
from perfsuite.workloads.codecs import CODECS
from perfsuite.workloads.pipelines import fingerprints

pytestmark = pytest.mark.perf(device="cpu", same_output=True)

WRITERS = {"plain": records.write_plain, "tuned": records.write_tuned}
DATA = ["small", pytest.param("vga", marks=pytest.mark.perf(tier="full"))]
SIZES = {"small": (128, 192), "vga": (480, 640)}


@pytest.fixture
def make_pairs(perf_triples, data):
    return lambda count: [(one.image, one.mask) for one in perf_triples(count, size=SIZES[data])]


@pytest.mark.benchmark(group="records: write")
@pytest.mark.parametrize("way", WRITERS)
@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("data", DATA)
def test_write(perf, make_pairs, folder, data, codec, way):
    # OpenCV's lossless WebP is some twenty times slower than the rest, so it gets fewer repeats.
    # The two fastest get more, or their time would mostly be that of creating the files.
    repeats = 24 if data == "small" and codec in ("raw", "jpeg") else 6
    pairs = make_pairs(4) * (1 if (codec, way) == ("webp", "plain") else repeats)
    nbytes = sum(image.nbytes + mask.nbytes for image, mask in pairs)

    shards = perf(WRITERS[way], pairs, folder, CODECS[codec], items=len(pairs), nbytes=nbytes)

    perf.count(bytes_on_disk=shards.bytes_on_disk)
    check_image = check_equal if CODECS[codec].lossless else check_psnr
    for written, read in zip(pairs, records.read_plain(shards), strict=True):
        assert check_image(written[0], read[0]) + check_equal(written[1], read[1]) == []


def read_one_by_one(shards):
    return fingerprints((image[None], mask[None]) for image, mask in records.read_plain(shards))


@pytest.mark.benchmark(group="records: read")
@pytest.mark.parametrize("way", ["plain", "tuned"])
@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("data", DATA)
def test_read(perf, make_pairs, folder, codec, way):
    pairs = make_pairs(8) * 4
    nbytes = sum(image.nbytes + mask.nbytes for image, mask in pairs)
    shards = records.write_tuned(pairs, folder, CODECS[codec], shards=2)

    if way == "plain":
        seen = perf(read_one_by_one, shards, items=len(pairs), nbytes=nbytes)
    else:
        seen = perf(fingerprints, records.read_tuned(shards), items=len(pairs), nbytes=nbytes)

    expected = fingerprints((image[None], mask[None]) for image, mask in pairs)
    np.testing.assert_array_equal(seen[:, -1], expected[:, -1])
    np.testing.assert_allclose(seen * 1.0, expected, atol=0 if CODECS[codec].lossless else 16)
