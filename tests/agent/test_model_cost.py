import keras
import numpy as np
import pytest

from perfsuite.agent.observer.model_cost import ModelCost


@pytest.mark.parametrize(
    ("activities", "is_the_cost"),
    [
        ({"importing": 9000, "tracing": 9000, "model": 900, "python": 100}, True),
        ({"model": 100, "python": 900}, False),
    ],
)
def test_a_model_is_the_cost_by_its_share_of_the_work_with_its_first_step(
    context, activities, is_the_cost
):
    watcher, model = (
        ModelCost(context),
        keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)]),
    )
    with context.patches:
        watcher.attach_to_tensorflow()
        watcher.attach_to_keras(keras)
        model.predict(np.ones((64, 4), "float32"), batch_size=8, verbose=0)
    context.activities = activities
    assert list(watcher.facts(tries_remedies=False)) == []
    assert not context.unobserved
    assert (context.model_speed is not None) == is_the_cost
