"""Plant different regressions, and count how often the gate names each first.

python scripts/scoreboard/causes.py
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from measure import commit, row, run

# {{base|head}} marks each edit.
APP = """
import json, time
from concurrent.futures import ThreadPoolExecutor
import cv2, numpy as np, tensorflow as tf

KEPT = []

def photo():
    noise = np.random.default_rng(0).standard_normal((240, 320, 3), np.float32)
    return (128 + 200 * cv2.GaussianBlur(noise, (0, 0), 2)).clip(0, 255).astype(np.uint8)

def shrink(image):
    return cv2.resize(image, (300, 220), interpolation={{cv2.INTER_LINEAR|cv2.INTER_LANCZOS4}})

def encode(image):
    return cv2.imencode(".png", image)[1]

def interpolation():
    image = photo()
    return lambda: encode(shrink(image)[:64])

def unique(labels):
    seen = {{set()|[]}}
    for label in labels:
        if label not in seen:
            seen.{{add|append}}(label)
    return len(seen)

def quadratic():
    image = photo()
    return lambda: (encode(image), unique(range(600)))

def validate(record):
    return json.loads(json.dumps(record))

def parse(record):
    return {{record|validate(record)}}["id"]

def new_call():
    records = [{"id": n, "box": [n] * 8} for n in range(2000)]
    return lambda: [parse(record) for record in records]

REPEATS = 1

def denoise(image):
    for _ in range(REPEATS):
        image = cv2.medianBlur(image, 5)
    return image

def constant():
    image = photo()
    return lambda: encode(denoise(image)[:64])

def fetch():
    time.sleep({{0.001|0.004}})

def waiting():
    image = photo()
    return lambda: (fetch(), encode(image))

def eager_op():
    x, w = tf.ones((1, 96, 96, 8)), tf.ones(({{3, 3|7, 7}}, 8, 16))
    return lambda: tf.nn.relu(tf.nn.conv2d(x, w, 1, "SAME"))

def graph_op():
    x = tf.random.stateless_normal((256, 256), (1, 2))
    graph = tf.function(lambda x: tf.tanh({{x @ x|tf.sort(x @ x)}}), autograph=False)
    return lambda: graph(x)

def stage():
    data = tf.data.Dataset.range(3000){{|.filter(lambda n: n >= 0)}}.batch(500)
    return lambda: sum(1 for _ in data)

def mapped_op():
    def prepare(jpeg):
        image = tf.io.decode_jpeg(jpeg)
        return tf.image.resize(image, (200, 200), {{"nearest"|"lanczos5"}})
    data = tf.data.Dataset.from_tensors(tf.io.encode_jpeg(photo())).repeat(8).map(prepare)
    return lambda: sum(1 for _ in data)

def scale(x):
    return x * 2

def retracing():
    x, compiled = tf.ones(8), tf.function(scale, autograph=False)
    return lambda: {{compiled|tf.function(scale, autograph=False)}}(x)

def normalise(volume):
    return float(volume.astype({{np.float32|np.float64}}).mean())

def memory():
    volume, image = np.ones((48, 512, 512), np.uint16), photo()
    return lambda: (encode(image), normalise(volume))

def digest(count):
    return sum(range(count * {{1|3}}))

def in_a_pool():
    pool = ThreadPoolExecutor(2)
    return lambda: list(pool.map(digest, [50_000] * 4))

def generated():
    exec("def run(): return sorted(range(20_000), key={{None|str}})", made := {})
    return made["run"]

def remember(image):
    {{pass|KEPT.append(image[:40].copy())}}

def leak():
    image = photo()
    return lambda: (remember(image), encode(image))
"""

CULPRITS = {
    "interpolation": "app.py:shrink",
    "quadratic": "app.py:unique",
    "new_call": "app.py:parse",
    "constant": f"app.py:{APP.splitlines().index('REPEATS = 1') + 1}",
    "waiting": "app.py:fetch",
    "eager_op": "app.py:eager_op",
    "graph_op": "app.py:graph_op",
    "stage": "app.py:stage",
    "mapped_op": "app.py:mapped_op",
    "retracing": "app.py:retracing",
    "in_a_pool": "app.py:digest",
    "generated": "app.py:generated",
    "memory": "app.py:normalise",
    "leak": "app.py:remember",
}
TEST = f"""
import app, pytest

@pytest.mark.parametrize("name", {list(CULPRITS)})
def test_case(benchmark, name):
    benchmark(getattr(app, name)())
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        tree, output = Path(folder, "project"), Path(folder, "result.json")
        tree.mkdir()
        run(tree, "git", "init", "-qb", "main")
        (tree / "test_app.py").write_text(TEST)
        for side in (r"\1", r"\2"):
            (tree / "app.py").write_text(re.sub(r"{{(.*?)\|(.*?)}}", side, APP))
            commit(tree)
        gate = [sys.executable, "-m", "perfsuite", "gate", "HEAD~1", "--json", str(output), "--"]
        run(tree, *gate, "-k", "not constant", check=False)
        found = json.loads(output.read_text())["benchmarks"]
        # A constant reaches every benchmark, so it is a change of its own.
        (tree / "app.py").write_text((tree / "app.py").read_text().replace("S = 1", "S = 3"))
        commit(tree)
        run(tree, *gate, "-k", "constant", check=False)
        found[3:3] = json.loads(output.read_text())["benchmarks"]
    named = 0
    for benchmark, (case, culprit) in zip(found, CULPRITS.items(), strict=True):
        top = [cause["name"] for cause in benchmark["causes"][:3]]
        named += (hit := any(culprit in name for name in top[:1]))
        print("first " if hit else "MISSED", case, benchmark["verdict"], top)
    row("Planted causes that are named first", f"{named} of {len(CULPRITS)}")


if __name__ == "__main__":
    main()
