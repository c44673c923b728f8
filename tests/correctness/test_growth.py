"""Loops that get slower or bigger as they run."""

import pytest
import tensorflow as tf

from perfsuite.testing import check_flat_memory, check_graph_growth, check_retracing
from perfsuite.workloads import inference, pipelines


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        yield session


def convolve():
    return tf.nn.conv2d(tf.ones((1, 9, 9, 1)), tf.ones((5, 5, 1, 2)), 1, "VALID")


def test_a_graph_built_once_does_not_grow(session):
    output = convolve()

    assert check_graph_growth(lambda: session.run(output), session.graph) == []


def test_control_ops_built_in_the_loop_grow_the_graph(session):
    (finding,) = check_graph_growth(lambda: session.run(convolve()), session.graph)

    assert finding.kind == "graph_growth"


@pytest.mark.parametrize("style", ["predict_on_batch", "function", "xla"])
def test_new_values_do_not_retrace(perf_classifier, style):
    model = perf_classifier(size=(16, 16))
    call = inference.caller(model, style)

    assert check_retracing(lambda step: call(inference.make_batch(model, seed=step))) == []


def double(value):
    return tf.multiply(value, 2)


@pytest.mark.parametrize("mistake", ["python_number", "new_shape", "new_function"])
def test_control_retracing_is_caught_and_named(mistake):
    compiled = tf.function(double, autograph=False)
    step = {
        "python_number": compiled,
        "new_shape": lambda step: compiled(tf.ones(step + 1)),
        "new_function": lambda step: tf.function(double, autograph=False)(tf.ones(1)),
    }[mistake]

    (finding,) = check_retracing(step)

    assert finding.message.startswith("double was traced 4 times in 4 steps")


def memory_findings(volume, folder, hold):
    def stream(count):
        path = folder / f"{count}.tfrecord"
        pipelines.save_volumes([volume] * count, path, slab=2)
        return lambda: hold(pipelines.stream_volumes(path, volume.shape[1:]))

    as_float32 = 2 * volume.nbytes
    return check_flat_memory(stream(1), stream(10), extra_bytes=9 * as_float32)


@pytest.fixture
def volume(perf_volumes):
    return next(perf_volumes(1, size=(96, 256, 256)))


def test_memory_stays_flat_when_the_data_grows_tenfold(volume, tmp_path):
    assert memory_findings(volume, tmp_path, lambda slabs: slabs) == []


def test_control_a_cache_grows_with_the_data(volume, tmp_path):
    (finding,) = memory_findings(volume, tmp_path, lambda slabs: slabs.cache())

    assert finding.kind == "memory_growth"
