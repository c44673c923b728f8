"""The gate on a command that imports TensorFlow and then works for about two seconds.

python scripts/scoreboard/commands.py [harmless] [slower] [loaded]
"""

import sys

from measure import commit, exits, median_seconds, new_repository, perfsuite, row, run
from noise import harmless_runs

TRAIN = """import tensorflow as tf

import model

images = tf.ones((16, 96, 96, 3))
for _ in range({steps}):
    model.forward(images)
"""
TIMING = "import timeit\nprint(timeit.timeit(lambda: model.forward(images), number=100) / 100)"
WORK_SECONDS = 2
MODEL = """import tensorflow as tf


def smooth(images):
    for _ in range({passes}):
        filtered = tf.nn.conv2d(images, tf.ones((5, 5, 3, 16)), 1, "SAME")
        smoothed = tf.nn.avg_pool2d(filtered, 3, 1, "SAME")
    return smoothed


def forward(images):
    return {result}
"""
BASE = {"passes": 2, "result": "tf.reduce_mean(smooth(images))"}
CHANGES = {
    "harmless": (
        "A command, after a harmless edit",
        {"result": "tf.reduce_mean(smooth(images), None)"},
        10,
        0,
    ),
    "slower": ("A command whose work takes 50% longer", {"passes": 3}, 4, 1),
}


def measure(name, edit, count, code):
    with new_repository() as tree:
        commit(tree, {"model.py": MODEL.format(**BASE)})
        step = float(run(tree, sys.executable, "-c", TRAIN.format(steps=10) + TIMING).stdout)
        commit(tree, {"train.py": TRAIN.format(steps=round(WORK_SECONDS / step))})
        plain = median_seconds(run(tree, sys.executable, "train.py") for _ in range(3))
        commit(tree, {"model.py": MODEL.format(**BASE | edit)})
        gate = ("gate", "HEAD~1", "--command", "python train.py")
        runs = [perfsuite(tree, *gate) for _ in range(count)]
    row(
        name,
        f"{median_seconds(runs):.0f} s, {median_seconds(runs) / plain:.1f}x",
        exits(runs, code),
    )


for chosen in sys.argv[1:] or (*CHANGES, "loaded"):
    if chosen in CHANGES:
        measure(*CHANGES[chosen])
    else:
        loaded = list(harmless_runs("command", 60, busy=4))
        cost = f"{median_seconds(loaded):.0f} s"
        row(
            "A short command, after a harmless edit, beside four busy loops", cost, exits(loaded, 0)
        )
