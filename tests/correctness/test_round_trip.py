"""Pixels survive real TFRecord files, whichever library decodes them."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from perfsuite.checks.pixels import check_equal, check_psnr
from perfsuite.errors import PerfsuiteError
from perfsuite.workloads import codecs, records
from perfsuite.workloads.codecs import CODECS

WRITERS = pytest.mark.parametrize(
    "write", [records.write_plain, records.write_tuned], ids=["plain", "tuned"]
)


@st.composite
def pairs(draw):
    size = draw(st.tuples(st.integers(1, 33), st.integers(1, 33)))
    channels, dtype = draw(st.sampled_from([1, 3, 4])), draw(st.sampled_from(["uint8", "uint16"]))
    return draw(arrays(dtype, (*size, channels))), draw(arrays("uint8", (*size, 1)))


def with_mask(image):
    return image, np.zeros((*image.shape[:2], 1), np.uint8)


def round_trip(write, pair, codec):
    """The pair as OpenCV reads it, and as TensorFlow does."""
    with tempfile.TemporaryDirectory() as folder:
        shards = write([pair], Path(folder), CODECS[codec], dtype=str(pair[0].dtype))
        (by_opencv,) = records.read_plain(shards)
        ((images, masks),) = records.read_tuned(shards).as_numpy_iterator()
    return by_opencv, (images[0], masks[0])


def kinds(findings):
    return [finding.kind for finding in findings]


@WRITERS
@pytest.mark.parametrize("codec", [name for name, codec in CODECS.items() if codec.lossless])
@given(pair=pairs())
@example(pair=with_mask(np.array([[[1, 2, 3], [4, 5, 6]]], np.uint8)))
@example(pair=with_mask(np.array([[[1, 2, 3, 255]]], np.uint8)))
@example(pair=with_mask(np.array([[[9, 8, 7, 0], [4, 5, 6, 1]]], np.uint8)))
@example(pair=with_mask(np.array([[[1, 258, 65535, 0]]], np.uint16)))
def test_lossless_codecs_keep_every_pixel_or_refuse(write, codec, pair):
    image, mask = pair
    hidden_colour = image.shape[2] == 4 and image[image[..., 3] == 0].any()
    plain = write is records.write_plain
    if codec == "webp" and (image.dtype == np.uint16 or (hidden_colour and plain)):
        with pytest.raises(PerfsuiteError, match="use png"):
            round_trip(write, pair, codec)
        return
    for read_image, read_mask in round_trip(write, pair, codec):
        assert check_equal(image, read_image) + check_equal(mask, read_mask) == []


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

    for read_image, read_mask in round_trip(write, (image, triple.mask), "jpeg"):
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
