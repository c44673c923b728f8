"""Pixels survive real TFRecord files, whichever library decodes them."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from perfsuite.testing import PerfsuiteError, check_equal, check_psnr
from perfsuite.workloads import codecs, records
from perfsuite.workloads.codecs import CODECS

WRITERS = pytest.mark.parametrize(
    "write", [records.write_plain, records.write_tuned], ids=["plain", "tuned"]
)


@st.composite
def pairs(draw, dtype):
    size = draw(st.tuples(st.integers(1, 33), st.integers(1, 33)))
    channels = draw(st.sampled_from([1, 3, 4]))
    return draw(arrays(dtype, (*size, channels))), draw(arrays("uint8", (*size, 1)))


# Several pairs an example, because building a dataset costs far more than reading one.
SETS = st.sampled_from(["uint8", "uint16"]).flatmap(
    lambda dtype: st.lists(pairs(dtype), min_size=8, max_size=8)
)


def unmasked(dtype, *images):
    return [(np.array(image, dtype), np.zeros((1, len(image[0]), 1), np.uint8)) for image in images]


def round_trips(write, written, codec):
    """Yield each written pair with what OpenCV read, and again with what the tuned way read."""
    with tempfile.TemporaryDirectory() as folder:
        shards = write(written, Path(folder), CODECS[codec], dtype=str(written[0][0].dtype))
        yield from zip(written, records.read_plain(shards), strict=True)
        batches = records.read_tuned(shards, batch_size=1).as_numpy_iterator()
        yield from zip(written, ((images[0], masks[0]) for images, masks in batches), strict=True)


def kinds(findings):
    return [finding.kind for finding in findings]


def must_refuse(write, codec, image):
    hidden_colour = image.shape[2] == 4 and image[image[..., 3] == 0].any()
    plain = write is records.write_plain
    return codec == "webp" and (image.dtype == np.uint16 or (hidden_colour and plain))


@WRITERS
@pytest.mark.parametrize("codec", [name for name, codec in CODECS.items() if codec.lossless])
@settings(max_examples=5)
@given(drawn=SETS)
@example(drawn=unmasked("uint8", [[[1, 2, 3]]], [[[1, 2, 3, 255]]], [[[9, 8, 7, 0], [4, 5, 6, 1]]]))
@example(drawn=unmasked("uint16", [[[1, 258, 65535, 0]]], [[[258]]]))
def test_lossless_codecs_keep_every_pixel_or_refuse(write, codec, drawn):
    accepted = []
    for pair in drawn:
        if must_refuse(write, codec, pair[0]):
            with pytest.raises(PerfsuiteError, match="use png"):
                list(round_trips(write, [pair], codec))
        else:
            accepted.append(pair)

    for written, read in round_trips(write, accepted, codec) if accepted else ():
        assert check_equal(written[0], read[0]) + check_equal(written[1], read[1]) == []


def test_control_a_bgr_swap_hides_from_opencv_and_shows_to_tensorflow(perf_images):
    (image,) = perf_images(1)
    _, unconverted = cv2.imencode(".png", image)

    assert check_equal(image, cv2.imdecode(unconverted, cv2.IMREAD_UNCHANGED)) == []
    by_tensorflow = tf.io.decode_png(unconverted.tobytes()).numpy()
    assert kinds(check_equal(image, by_tensorflow)) == ["channel_order"]


def test_control_the_default_png_decode_loses_depth(perf_images):
    (image,) = perf_images(1, depth=16)

    decoded = tf.io.decode_png(codecs.encode(image, CODECS["png"])).numpy()

    assert kinds(check_equal(image, decoded)) == ["depth"]


@WRITERS
@pytest.mark.parametrize("mode", ["grey", "rgb"])
def test_jpeg_stays_above_the_psnr_floor_and_keeps_the_mask(perf_images, perf_triples, write, mode):
    (image,), (triple,) = perf_images(1, mode=mode), perf_triples(1)

    for _, (read_image, read_mask) in round_trips(write, [(image, triple.mask)], "jpeg"):
        assert check_psnr(image, read_image) + check_equal(triple.mask, read_mask) == []


def through_opencv(image, suffix, *settings):
    _, data = cv2.imencode(suffix, image, settings)
    return np.atleast_3d(cv2.imdecode(data, cv2.IMREAD_UNCHANGED))


def test_control_a_coarse_jpeg_is_under_the_floor(perf_images):
    (image,) = perf_images(1)

    coarse = through_opencv(image, ".jpg", cv2.IMWRITE_JPEG_QUALITY, 20)

    assert kinds(check_psnr(image, coarse)) == ["psnr"]


@pytest.mark.parametrize(
    ("codec", "options", "class_ids", "loss"),
    [
        ("jpeg", {"depth": 16}, False, "16-bit depth"),
        ("webp", {"depth": 16}, False, "16-bit depth"),
        ("jpeg", {"mode": "rgba"}, False, "alpha channel"),
        ("webp", {"mode": "rgba"}, False, "colour under transparent pixels"),
        ("jpeg", {"mode": "grey", "kind": "graphic"}, True, "class ids"),
    ],
    ids=["jpeg-depth", "webp-depth", "jpeg-alpha", "webp-alpha_colour", "jpeg-class_ids"],
)
def test_a_silent_loss_is_refused(perf_images, codec, options, class_ids, loss):
    (image,) = perf_images(1, **options)

    with pytest.raises(PerfsuiteError, match=loss):
        codecs.encode(image, CODECS[codec], class_ids=class_ids)

    # The control: without the refusal, OpenCV raises nothing and the image is changed.
    settings = (cv2.IMWRITE_WEBP_QUALITY, 101) if codec == "webp" else ()
    assert check_equal(image, through_opencv(image, f".{codec}", *settings)) != []
