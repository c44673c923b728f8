"""The devices that TensorFlow can use."""

import tensorflow as tf


def visible_gpus() -> list[str]:
    return [gpu.name for gpu in tf.config.get_visible_devices("GPU")]
