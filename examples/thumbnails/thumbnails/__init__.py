"""From uploaded JPEGs to scores."""

import keras
import tensorflow as tf

SIZE = (160, 160)


def shrink(images: tf.Tensor) -> tf.Tensor:
    return tf.image.resize(images, SIZE, "bilinear") / 255


def load(jpegs: list[bytes], batch_size: int = 8) -> tf.data.Dataset:
    def prepare(jpeg: tf.Tensor) -> tf.Tensor:
        return shrink(tf.io.decode_jpeg(jpeg, channels=3))

    return tf.data.Dataset.from_tensor_slices(jpegs).map(prepare, 2).batch(batch_size)


class Scorer:
    def __init__(self, classes: int = 4) -> None:
        keras.utils.set_random_seed(0)
        features = [keras.layers.Conv2D(width, 3, 2, activation="relu") for width in (8, 16)]
        top = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(classes, "softmax")]
        self._model = keras.Sequential([keras.Input((*SIZE, 3)), *features, *top])

    @tf.function
    def __call__(self, batch: tf.Tensor) -> tf.Tensor:
        return self._model(batch, training=False)
