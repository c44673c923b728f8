import functools

import jax
import jax.numpy as jnp

_matrix = functools.cache(lambda: jnp.ones((2048, 2048)))
_product = jax.jit(lambda matrix, count: jax.lax.fori_loop(0, count, _step, matrix))


def _step(_, matrix):
    return matrix @ matrix / len(matrix)


def gpus():
    return jax.devices("gpu")


def launch(count):
    """One call queues it all, since JAX blocks once a few dozen calls are waiting."""
    return _product(_matrix(), count)


def allocate(megabytes):
    return jnp.ones((megabytes, 250_000))


def read(array):
    return float(array[0, 0])
