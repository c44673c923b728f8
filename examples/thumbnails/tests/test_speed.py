import numpy as np
import pytest
import tensorflow as tf
import thumbnails


def test_shrink(perf, perf_images):
    images = tf.constant(np.stack(perf_images(4, size=(240, 320))))

    assert perf(thumbnails.shrink, images, items=4).shape == (4, 160, 160, 3)


@pytest.mark.perf(device="cpu")
def test_load(perf, perf_images):
    batches = thumbnails.load([tf.io.encode_jpeg(one).numpy() for one in perf_images(16)])

    assert perf(lambda: sum(len(batch) for batch in batches), items=16) == 16


@pytest.mark.perf(same_output=True)
def test_score(perf, perf_images):
    batch = tf.constant(np.stack(perf_images(8, size=thumbnails.SIZE)) / 255, tf.float32)

    scores = perf(thumbnails.Scorer(), batch, items=8)

    assert np.allclose(np.sum(scores, axis=1), 1)
