"""Each Keras model that tests or a command build is a benchmark."""

import keras
import numpy as np
import pytest
import tf_keras

from perfsuite.agent.observations import BuiltModel, Layer
from perfsuite.agent.observer import model_calls
from perfsuite.agent.observer.frames import Frames
from perfsuite.agent.observer.models import Models
from perfsuite.agent.observer.watching import Context
from perfsuite.gate.experiments.models import layer_differences, matching


@pytest.fixture
def models(request):
    context = Context(Frames(str(request.config.rootpath)))
    with context.patches:
        (watcher := Models(context)).attach_to_keras(keras)
        watcher.attach_to_keras(tf_keras)
        yield watcher
    assert context.unobserved == []


def sequential(filters=4, more=0, keras=keras):
    layers = [keras.layers.Conv2D(filters, 3, padding="same") for _ in range(1 + more)]
    return keras.Sequential([keras.Input((None, None, 3)), *layers, keras.layers.ReLU()])


def functional(keras=keras):
    inputs = {name: keras.Input((8, 8, 3), name=name) for name in ("left", "right")}
    shared = sequential(keras=keras)
    model = keras.Model(inputs, keras.layers.Add()([shared(part) for part in inputs.values()]))
    model.compile("sgd", "sparse_categorical_crossentropy")


class Subclassed(keras.Model):
    def __init__(self, log=None):
        super().__init__()
        self.dense, self.log = keras.layers.Dense(3), log

    def call(self, inputs):
        if self.log:
            self.log.write_text("called")
        return self.dense(inputs)


def caller(models, **options):
    (found,) = models.take()
    return found, model_calls.Caller(models.held[found.key], **{"may_have_effects": True} | options)


@pytest.mark.parametrize("keras", [keras, tf_keras])
def test_an_open_size_is_chosen_and_the_counts_are_exact(models, keras):
    sequential(keras=keras)

    found, called = caller(models)
    call = called.described()

    assert (found.place.partition(":")[2], found.has_own_code, found.is_compiled) == (
        "sequential",
        False,
        False,
    )
    assert (call.inputs, call.parameters) == ("2x128x128x3 with 128 for each open size", 112)
    assert (call.flops, call.activation_bytes) == (
        2 * 128 * 128 * (2 * 108 + 4 + 4),
        2 * 2 * 128 * 128 * 4 * 4,
    )


@pytest.mark.parametrize("keras", [keras, tf_keras])
def test_a_model_within_another_is_no_row_and_a_sparse_loss_trains(models, keras):
    functional(keras)

    found, called = caller(models)

    assert (found.is_compiled, np.isfinite(called.call(trains=True)())) == (True, True)
    assert [layer.kind for layer in called.described().layers] == ["Conv2D", "ReLU"] * 2 + ["Add"]


def test_a_subclassed_model_needs_a_call_and_one_with_effects_a_private_view(models, tmp_path):
    Subclassed()
    with pytest.raises(model_calls.UncallableError, match="never called"):
        caller(models)
    Subclassed(tmp_path / "log")(np.ones((5, 7), "float32"))
    with pytest.raises(model_calls.UncallableError, match="may have effects"):
        caller(models, may_have_effects=False)
    Subclassed()(np.ones((5, 9), "float32"))

    found, called = caller(models)

    assert (found.has_own_code, called.call(trains=False)().shape) == (True, (2, 3))


def test_the_digest_and_the_causes_follow_the_layers_and_not_their_names(models):
    found = []
    for options in ({}, {}, {"filters": 8}, {"more": 1}):
        sequential(**options)
        model, called = caller(models)
        found.append((model.digest, called.described().layers))

    same, wider, deeper = (layer_differences.causes(found[0][1], layers) for _, layers in found[1:])

    assert [digest == found[0][0] for digest, _ in found] == [True, True, False, False]
    assert (same, wider[0].detail[:14], [c.detail[:9] for c in deeper]) == (
        [],
        "filters 4 -> 8",
        ["it is new"],
    )


def test_layers_of_the_same_kinds_are_paired_in_order_even_if_one_has_anothers_old_settings():
    base, head = (
        [
            Layer(f"dense_{n}", "Dense", {"units": str(units)}, 0, units, 0)
            for n, units in enumerate(side)
        ]
        for side in ((4, 8), (8, 16))
    )
    details = [cause.detail.partition(",")[0] for cause in layer_differences.causes(base, head)]
    assert details == ["units 8 -> 16", "units 4 -> 8"]


@pytest.mark.parametrize("wrapped", [lambda layer: layer, keras.layers.Bidirectional])
def test_a_setting_of_a_recurrent_layers_cell_is_a_cause(models, wrapped):
    found = []
    for reset_after in (True, False):
        recurrent = wrapped(keras.layers.GRU(4, reset_after=reset_after))
        keras.Sequential([keras.Input((5, 3)), recurrent])
        found.append(caller(models)[1].described().layers)

    assert layer_differences.causes(*found)[0].detail.startswith("reset_after True -> False")


def built(place, digest, number=1):
    return BuiltModel("", place, 1, number, digest, 0, False, False)


def test_equal_models_are_one_row_with_a_stable_id_even_if_their_builder_moves():
    same = [built("a.py:f", "x")], [built("a.py:f", "y")]
    found = matching.matches(
        {
            **{f"test_{number}": same for number in range(50)},
            "test_large": ([built("a.py:f", "l")], [built("a.py:f", "l")]),
            "test_moved": ([built("a.py:g", "m")], [built("b.py:g", "m")]),
        }
    )

    assert [match.id for match in found] == [
        "model a.py:f",
        "model a.py:f in test_large",
        "model b.py:g",
    ]
    assert [len(matching.due(found, all_may_differ=every)[0]) for every in (False, True)] == [1, 3]


APP = """
import keras
def build():
    y = x = keras.Input((64, 64, 3))
    for _ in range(2):
        y = keras.layers.Conv2D(32, {}, padding="same")(y)
    return keras.Model(x, y)
if __name__ == "__main__":
    build()
"""


@pytest.mark.parametrize(
    "how", [(), ("--command", "python app.py", "--limit", "100%")], ids=["tests", "command"]
)
def test_a_heavier_model_that_is_never_run_fails_with_its_line_and_its_layer(project, how):
    project.write("pyproject.toml", "[tool.perfsuite]\nlimits = { flops = '50%', startup = 'off' }")
    project.write("app.py", APP.format(1))
    project.write("test_app.py", "import app\ndef test_shape(): assert app.build().output_shape")
    project.commit()
    project.write("app.py", APP.format(9))

    found = project.gate(*how, reach=True)["model app.py:build"]

    assert (found["kind"], found["verdict"], found["metrics"]["flops"]["verdict"]) == (
        "model",
        "regressed",
        "regressed",
    )
    assert found["metrics"]["time"]["ratio"] > 2
    assert [cause["kind"] for cause in found["causes"][:2]] == ["line", "layer"]
    assert "kernel_size (1, 1) -> (9, 9)" in found["causes"][1]["detail"]


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (
            "import app\ndef test_shape(): assert app.build().output_shape",
            "import app\ndef test_output_shape(): assert app.build(9).output_shape",
        ),
        (
            "import app\nNET = app.build()\ndef test_shape(): assert NET.output_shape",
            "import app\nNET = app.build(9)\ndef test_shape(): assert NET.output_shape",
        ),
    ],
    ids=["by_a_renamed_test", "by_an_import"],
)
def test_a_model_is_compared_though_each_side_needs_its_own_tests(project, base, head):
    project.write("app.py", APP.format(1))
    project.write("test_app.py", base)
    project.commit()
    project.write("app.py", APP.format("size").replace("def build()", "def build(size)"))
    project.write("test_app.py", head)

    assert project.gate(reach=True)["model app.py:build"]["verdict"] == "regressed"


LARGE = """
import keras
def small():
    return keras.Sequential([keras.Input((8,)), keras.layers.Dense({})])
def large():
    y = x = keras.Input((4,), dtype="int32")
    y = keras.layers.Embedding(2**20, 64, embeddings_initializer="zeros")(y)
    return keras.Model(x, keras.layers.Dense({})(keras.layers.UpSampling1D(500)(y)))
if __name__ == "__main__":
    small(), large()
"""


@pytest.mark.parametrize("how", [(), ("--command", "python app.py")], ids=["tests", "command"])
def test_a_model_too_large_to_be_kept_beside_another_is_measured_after_it(project, how):
    project.write("pyproject.toml", "[tool.perfsuite]\nlimits = { startup = 'off' }")
    project.write("app.py", LARGE.format(8, 8))
    project.write("test_app.py", "import app\ndef test_both(): app.small(), app.large()")
    project.commit()
    project.write("app.py", LARGE.format(7, 2000))

    found = project.gate(*how, "--limit", "100%", reach=True)["model app.py:large"]

    assert found["verdict"] == "regressed"


def test_a_setting_of_the_whole_process_that_slows_an_unaltered_model_fails(project):
    project.write("app.py", APP.format(1))
    project.write("test_app.py", "import app\ndef test_shape(): assert app.build().output_shape")
    project.commit()
    eager = "import tensorflow as tf\ntf.config.run_functions_eagerly(True)\n"
    project.write("app.py", eager + APP.format(1))

    assert project.gate(reach=True)["model app.py:build"]["verdict"] == "regressed"
