"""Eight workloads like the suite's. Each takes a folder and returns the call to time."""

import cv2
import keras
import numpy as np
import tensorflow as tf
from scipy import signal


def _noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _photo(height, width):
    smooth = cv2.GaussianBlur(_noise(height, width, 3), (0, 0), 2)
    return (128 + 200 * smooth).clip(0, 255).astype(np.uint8)


def _conv_pool(image, filters):
    return tf.nn.max_pool2d(tf.nn.conv2d(image, filters, 1, "VALID"), 2, 2, "VALID")


def _model():
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Conv2D(width, 3, 2, activation="relu") for width in (8, 16, 32)]
    return keras.Sequential([keras.Input((240, 320, 3)), *layers])


def _shard(folder, payload, compression):
    path = str(folder / "shard.tfrecord")
    with tf.io.TFRecordWriter(path, compression) as writer:
        for _ in range(16):
            writer.write(payload)
    return tf.data.TFRecordDataset(path, compression)


def conv_eager(folder):
    image, filters = tf.constant(_noise(1, 270, 270, 1)), tf.constant(_noise(5, 5, 1, 30))
    return lambda: _conv_pool(image, filters)


def conv_xla(folder):
    image, filters = tf.constant(_noise(1, 270, 270, 1)), tf.constant(_noise(5, 5, 1, 30))
    compiled = tf.function(_conv_pool, autograph=False, jit_compile=True)
    return lambda: compiled(image, filters)


def scipy_fft(folder):
    image, filters = _noise(270, 270), _noise(8, 5, 5)
    return lambda: [signal.fftconvolve(image, one, "valid") for one in filters]


def png_encode(folder):
    image = _photo(240, 320)
    return lambda: cv2.imencode(".png", image)[1]


def jpeg_pipeline(folder):
    records = _shard(folder, cv2.imencode(".jpg", _photo(240, 320))[1].tobytes(), "")
    batches = records.map(tf.io.decode_jpeg, 2).batch(8).prefetch(1)
    return lambda: sum(len(batch) for batch in batches)


def gzip_read(folder):
    records = _shard(folder, _photo(128, 192).tobytes(), "GZIP")
    return lambda: sum(len(record.numpy()) for record in records)


def keras_predict(folder):
    model, batch = _model(), _noise(1, 240, 320, 3)
    return lambda: model.predict(batch, verbose=0)


def keras_function(folder):
    model, batch = _model(), tf.constant(_noise(1, 240, 320, 3))
    compiled = tf.function(lambda images: model(images, training=False), autograph=False)
    return lambda: compiled(batch)
