"""Which TFRecord encoding? Inputs are already in memory, so only the codec is timed."""

import numpy as np
import pytest

from perfsuite.testing import check_equal, check_psnr
from perfsuite.workloads import records
from perfsuite.workloads.codecs import CODECS
from perfsuite.workloads.pipelines import fingerprints

pytestmark = pytest.mark.perf(device="cpu", same_output=True)

WRITERS = {"plain": records.write_plain, "tuned": records.write_tuned}
FULL = pytest.mark.perf(tier="full")
SIZES = {"small": (128, 192), "vga": (480, 640)}


def cases(verb):
    """OpenCV's lossless WebP is some twenty times slower to write than the rest."""
    return [
        pytest.param(
            data,
            codec,
            way,
            marks=[pytest.mark.benchmark(group=f"records: {verb}, {height}x{width}")]
            + [FULL] * (data == "vga" or (verb, codec, way) == ("write", "webp", "plain")),
        )
        for data, (height, width) in SIZES.items()
        for codec in CODECS
        for way in ("plain", "tuned")
    ]


@pytest.fixture
def make_pairs(perf_triples, data):
    return lambda count: [(one.image, one.mask) for one in perf_triples(count, size=SIZES[data])]


@pytest.mark.parametrize(("data", "codec", "way"), cases("write"))
def test_write(perf, make_pairs, folder, data, codec, way):
    pairs = make_pairs(4) * {"small": 8, "vga": 3}[data]
    nbytes = sum(image.nbytes + mask.nbytes for image, mask in pairs)

    shards = perf(WRITERS[way], pairs, folder, CODECS[codec], items=len(pairs), nbytes=nbytes)

    perf.count(bytes_on_disk=shards.bytes_on_disk)
    check_image = check_equal if CODECS[codec].lossless else check_psnr
    for written, read in zip(pairs, records.read_plain(shards), strict=True):
        assert check_image(written[0], read[0]) + check_equal(written[1], read[1]) == []


def read_one_by_one(shards):
    return fingerprints((image[None], mask[None]) for image, mask in records.read_plain(shards))


@pytest.mark.parametrize(("data", "codec", "way"), cases("read"))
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
