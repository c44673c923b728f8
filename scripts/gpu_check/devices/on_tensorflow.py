import functools

import tensorflow as tf

_matrix = functools.cache(lambda: tf.ones((2048, 2048)))


def gpus():
    return tf.config.list_logical_devices("GPU")


def launch(count):
    for _ in range(count):
        result = tf.matmul(_matrix(), _matrix())
    return result


def allocate(megabytes):
    return tf.ones((megabytes, 250_000)) * 2


def read(array):
    return float(array[0, 0])
