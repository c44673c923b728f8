"""The gate on a command that imports TensorFlow and then works for about two seconds.

python scripts/scoreboard/commands.py unchanged harmless slower --runs 10
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRAIN = """import tensorflow as tf

import model

images = tf.ones((16, 96, 96, 3))
for _ in range(45):
    model.forward(images)
"""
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
    "unchanged": BASE,
    "harmless": BASE | {"result": "tf.reduce_mean(smooth(images), axis=None)"},
    "slower": BASE | {"passes": 3},
}


def seconds(folder, *command):
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, capture_output=True)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("changes", nargs="+", choices=CHANGES)
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "project")).mkdir()
        (folder / "train.py").write_text(TRAIN)
        (folder / "model.py").write_text(MODEL.format(**BASE))
        git = "git init -qb main && git add -A && git -c user.name=x -c user.email=x commit -qm x"
        subprocess.run(git, shell=True, cwd=folder, check=True)
        plain = statistics.median(seconds(folder, sys.executable, "train.py") for _ in range(3))
        gate = ["-m", "perfsuite", "gate", "--command", "python train.py", "--json", "../r.json"]
        for change in arguments.changes * arguments.runs:
            (folder / "model.py").write_text(MODEL.format(**CHANGES[change]))
            took = seconds(folder, sys.executable, *gate)
            result = json.loads(Path(scratch, "r.json").read_text())
            (found,) = result["benchmarks"]
            work, causes = found["metrics"]["time"], [cause["name"] for cause in found["causes"]]
            print(
                f"{change}: exit {result['exit_code']} in {took / plain:.1f} plain runs of "
                f"{plain:.1f} s; work {work['base']:.2f} s, ratio {work['ratio']:.2f}",
                *causes[:1],
                flush=True,
            )


main()
