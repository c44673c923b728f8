"""`model.predict(x)` or `model(x)`, and what does each one's time follow?"""

import keras
import numpy as np
import pytest

from perfsuite.testing import check_close, wait_for_device
from perfsuite.workloads import inference, models, runtimes

pytestmark = pytest.mark.perf(same_output=True)

FULL = pytest.mark.perf(tier="full")


STYLES = [
    *inference.STYLES,
    *(pytest.param(name, marks=pytest.mark.perf(device="cpu")) for name in runtimes.NAMES),
]


def batch_of(size, model, *marks):
    group = pytest.mark.benchmark(group=f"inference: {model}, batch of {size}")
    return pytest.param(size, marks=[group, *marks])


def other_style(style):
    """Outputs are checked against a style that takes another path through Keras."""
    return "function" if style == "call" else "call"


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("batch_size", [batch_of(1, "segmenter"), batch_of(4, "segmenter", FULL)])
def test_segmenter(perf, perf_segmenter, batch_size, style):
    model = perf_segmenter(size=(480, 640))
    batch = inference.make_batch(model, batch_size)

    scores = perf(inference.caller(model, style), batch, items=batch_size)

    assert check_close(inference.caller(model, other_style(style))(batch), scores) == []


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    "batch_size",
    [batch_of(1, "classifier"), batch_of(16, "classifier"), batch_of(128, "classifier", FULL)],
)
def test_classifier(perf, perf_classifier, batch_size, style):
    model = perf_classifier()
    batch = inference.make_batch(model, batch_size)

    scores = perf(inference.caller(model, style), batch, items=batch_size)

    assert check_close(inference.caller(model, other_style(style))(batch), scores) == []


@pytest.fixture(
    params=[
        pytest.param(
            (layers, mflops),
            id=f"{layers}_layers-{mflops}_mflops",
            marks=() if layers in (2, 8) and mflops in (10, 400) else FULL,
        )
        for layers in (2, 8, 16)
        for mflops in (10, 400, 1600)
    ]
)
def scaled(request, perf, perf_scaled_model):
    layers, mflops = request.param
    model = perf_scaled_model(layers=layers, mflops=mflops)
    perf.count(layers=layers, flops=models.count_flops(model))
    return model


@pytest.mark.benchmark(group="inference: depth against FLOPs")
@pytest.mark.parametrize("style", inference.STYLES)
def test_scaled(perf, scaled, style):
    batch = inference.make_batch(scaled)

    features = perf(inference.caller(scaled, style), batch, items=1)

    assert check_close(inference.caller(scaled, other_style(style))(batch), features) == []


@pytest.mark.benchmark(group="inference: dispatch alone, with no wait for the device")
@pytest.mark.parametrize("style", ["function", pytest.param("call", marks=FULL)])
def test_dispatch_only(benchmark, scaled, style):
    """The clock stops when the call returns; the wait for the device falls between rounds."""
    batch, call = inference.make_batch(scaled), inference.caller(scaled, style)

    with inference.asynchronous():
        features = benchmark.pedantic(
            call, [batch], setup=wait_for_device, rounds=80, warmup_rounds=2
        )

    assert check_close(inference.caller(scaled, other_style(style))(batch), features) == []


@pytest.mark.benchmark(group="training: one step")
def test_train_step(perf, perf_classifier):
    model = perf_classifier()
    batch, labels = inference.make_batch(model, 8), np.zeros(8, np.int32)
    before = np.asarray(model(batch, training=False))[:, 0]

    perf(inference.trainer(model), batch, labels, items=8)

    assert (np.asarray(model(batch, training=False))[:, 0] > before).all()


def same_weights(one, other):
    pairs = zip(one.get_weights(), other.get_weights(), strict=True)
    return all(np.array_equal(*pair) for pair in pairs)


@pytest.mark.benchmark(group="inference: model life cycle")
def test_build(perf, perf_classifier):
    model = perf(perf_classifier)

    assert same_weights(model, perf_classifier())


@pytest.mark.perf(device="cpu")
@pytest.mark.benchmark(group="inference: model life cycle")
def test_save(perf, perf_classifier, tmp_path):
    model = perf_classifier()

    perf(model.save, tmp_path / "model.keras")

    assert same_weights(model, keras.saving.load_model(tmp_path / "model.keras"))


@pytest.mark.benchmark(group="inference: model life cycle")
def test_load(perf, perf_classifier, tmp_path):
    model = perf_classifier(seed=1)
    model.save(tmp_path / "model.keras")

    loaded = perf(keras.saving.load_model, tmp_path / "model.keras")

    assert same_weights(model, loaded)
