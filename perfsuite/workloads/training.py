"""The ways to run an epoch of `fit`."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

BATCH_SIZE = 8
STYLES: dict[str, dict[str, Any]] = {
    "eager": {"run_eagerly": True},
    "graph": {},
    "xla": {"jit_compile": True},
    "steps_per_execution": {"steps_per_execution": 8},
}


def make_dataset(model: Any, batches: int, *, seed: int = 0) -> Any:
    """Batches for a classifier, already in memory. Dark images are class 0, and bright ones 1."""
    rng, count = np.random.default_rng(seed), batches * BATCH_SIZE
    labels = rng.integers(2, size=count, dtype=np.int32)
    noise = rng.random((count, *model.input_shape[1:]), np.float32)
    images = ((noise + labels[:, None, None, None]) / 2).astype(np.float32)
    return tf.data.Dataset.from_tensor_slices((images, labels)).batch(BATCH_SIZE, True).cache()


def fitter(model: Any, style: str) -> Callable[[Any], None]:
    """Compile `model`, and return the function that trains it for one epoch on a dataset."""
    # Left on "auto", Keras would use XLA wherever a GPU exists.
    options = {"jit_compile": False} | STYLES[style]
    model.compile(keras.optimizers.SGD(0.01), "sparse_categorical_crossentropy", **options)

    def fit(dataset: Any) -> None:
        model.fit(dataset, epochs=1, shuffle=False, verbose=0)

    return fit


def loss(model: Any, dataset: Any) -> float:
    """On the first batch, with no training."""
    images, labels = next(iter(dataset))
    scores = np.asarray(model(images, training=False))
    return float(-np.log(scores[np.arange(len(scores)), labels]).mean())
