"""The names that TensorFlow's profile gives to causes."""

import tensorflow as tf

from perfsuite.worker import ops


def test_the_wait_for_the_device_is_not_named_as_an_op_of_the_users():
    x = tf.ones((8, 8))

    table = ops.profile(lambda: (x @ x, tf.test.experimental.sync_devices()))

    assert {"MatMul", "work queued on the device"} <= table.keys()
    assert "SyncDevice" not in table
