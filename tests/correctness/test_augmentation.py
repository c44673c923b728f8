"""Each image gets its own randomness, masks move with their images, and `fit` styles agree."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from perfsuite.testing import PerfsuiteError, check_close, check_masks_follow, check_own_randomness
from perfsuite.workloads import augmentation, training


@pytest.mark.parametrize(
    "augment",
    [
        lambda batch: tf.image.random_brightness(batch, 50),
        lambda batch: tf.image.random_contrast(batch, 0.5, 1.5),
        lambda batch: tf.image.random_crop(batch, (len(batch), 48, 48, 3)),
        lambda batch: keras.layers.RandomFlip()(batch, training=False),
    ],
    ids=["random_brightness", "random_contrast", "random_crop", "not_training"],
)
def test_control_one_draw_for_a_whole_batch_is_caught(augment):
    images, _ = augmentation.make_copies(32)

    (finding,) = check_own_randomness(augment(images))

    assert finding.kind == "shared_randomness"


def test_too_few_copies_prove_nothing():
    with pytest.raises(PerfsuiteError, match="by chance"):
        check_own_randomness(augmentation.make_copies(4)[0])


@pytest.mark.parametrize("name", ["flip", "rotation", "translation"])
def test_control_a_mask_that_gets_a_call_of_its_own_is_caught(name):
    layer, (images, masks) = augmentation.LAYERS[name](), augmentation.make_copies(32)

    (finding,) = check_masks_follow(layer(images, training=True), layer(masks, training=True))

    assert finding.kind == "mask_left"


def trained(style, batches=8):
    """With no dropout, whose random numbers XLA draws in its own way."""
    start = keras.initializers.HeUniform(seed=0)
    model = keras.Sequential(
        [
            keras.Input((4, 4, 3)),
            keras.layers.Flatten(),
            keras.layers.Dense(2, "softmax", kernel_initializer=start),
        ]
    )
    training.fitter(model, style)(training.make_dataset(model, 8).take(batches))
    return np.concatenate([weights.ravel() for weights in model.get_weights()])


def test_every_style_of_fit_ends_with_the_same_weights():
    eager, *others = map(trained, training.STYLES)

    assert [check_close(eager, weights) for weights in others] == [[], [], []]
    assert check_close(eager, trained("eager", batches=7))
