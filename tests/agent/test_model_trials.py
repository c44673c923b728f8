"""Other ways to run a real model. The clock is fake, so no test depends on a time."""

import math
from functools import partial

import keras
import numpy as np
import pytest
import tf_keras

from perfsuite.agent.observations import ModelSpeed
from perfsuite.agent.observer import model_trials, trials
from perfsuite.agent.observer.model_trials import FLOAT32, Subject

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
IMAGES = np.random.default_rng(0).random((4, 8, 8, 3), "float32")


def model_of(*layers, dtype="float32", keras=keras):
    first = keras.layers.Conv2D(2, 3, dtype=dtype, name="wide")
    model = keras.Sequential([keras.Input((8, 8, 3)), first, *layers, keras.layers.Flatten()])
    model.compile("sgd", "mse")
    return model


def tried(monkeypatch, model, method, seconds):
    """The usual way and the other way take these seconds in turn."""
    times = iter(seconds * 100)
    monkeypatch.setattr(trials, "seconds_per_call", partial(next, times))
    subject = Subject(method, 10.0, [IMAGES, np.zeros((4, 72), "float32")], math.inf)
    speed = ModelSpeed("a.py", 1, method, 4, 1.0)
    return trials.tried(speed, partial(model_trials.run, subject), lambda: model)


def test_training_is_tried_on_a_clone_and_each_gain_is_told(monkeypatch):
    model = model_of(dtype="mixed_float16")
    weights = model.get_weights()

    speed = tried(monkeypatch, model, "fit", [2.0, 1.0])

    names = [FLOAT32, "XLA (jit_compile=True)", "steps_per_execution=8"]
    assert speed.trials == [(name, 2.0, 5.0) for name in names]
    assert speed.layers[0][0] == "wide (Conv2D)"
    assert all(map(np.array_equal, weights, model.get_weights()))
    assert not model.optimizer.built


@pytest.mark.parametrize("method", ["fit", "predict"])
def test_tf_keras_gets_the_same_trials(monkeypatch, method):
    old, new = (
        tried(monkeypatch, model_of(keras=k), method, [2.0, 1.0]) for k in (tf_keras, keras)
    )

    assert (old.trials, old.untried) == (new.trials, [])
    assert old.layers[0][0] == "wide (Conv2D)"


def test_a_gain_that_one_turn_does_not_show_is_no_gain(monkeypatch):
    speed = tried(monkeypatch, model_of(), "train_on_batch", [2.0, 1.0, 1.0, 1.0])

    assert (speed.trials, speed.without_gain) == ([], ["XLA (jit_compile=True)"])


class ByTheBatch(keras.layers.Layer):
    def call(self, images):
        return images / keras.ops.sum(images)


def test_a_way_that_gives_other_outputs_is_never_advised(monkeypatch):
    speed = tried(monkeypatch, model_of(ByTheBatch()), "predict_on_batch", [2.0, 1.0])

    assert "a batch of 16" in speed.untried
    assert "XLA (jit_compile=True)" in [name for name, _, _ in speed.trials]
