"""Gate each release of TensorFlow, with the Keras of its time, against the one before.

python scripts/releases.py FOLDER [PYTEST_ARGS]

It keeps each step's result in FOLDER, skips the steps that are there, and prints a Markdown table.
"""

import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
RELEASES = {
    "2.18.1": "3.8.0",
    "2.19.1": "3.10.0",
    "2.20.0": "3.12.0",
    "2.21.0": "3.14.0",
    "2.22.0": "3.16.0",
}
SELECTION = (
    "(test_conv_pool and (270-eager or 270-xla) and not fused)"
    " or (test_segmenter and (1-function or 1-xla))"
    " or (test_classifier and (1-predict or 1-call))"
    " or (test_fit and not steps_per) or test_build or test_load"
    " or (test_augment and data_by_batch and not crop)"
    " or (test_read and small and tuned and (png or jpeg))"
)


def pins(release):
    return [f"tensorflow=={release}", f"keras=={RELEASES[release]}"]


def upgrade(old, new, result, pytest_args):
    with tempfile.TemporaryDirectory() as folder:
        uv = [find_uv_bin(), "-q"]
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
        install = ["pip", "install", "-p", folder, "--compile-bytecode", "-e", ROOT, *pins(old)]
        subprocess.run([*uv, *install], check=True)
        options = ["--python", Path(folder, "bin/python"), "--limit", "10%", "--json", result]
        command = [sys.executable, "-m", "perfsuite", "upgrade", *pins(new), *options]
        subprocess.run([*command, "--", *pytest_args], cwd=ROOT, stdout=sys.stderr, check=False)


def rows(result):
    for benchmark in result["benchmarks"]:
        causes = ", ".join(
            f"{cause['kind']} `{cause['name']}`" for cause in benchmark["causes"][:3]
        )
        name = benchmark["id"].rpartition("::")[2]
        for metric, found in benchmark["metrics"].items():
            if found["verdict"] in ("regressed", "improved") and found["ratio"]:
                interval = f" ({found['low']:.2f} to {found['high']:.2f})" if found["low"] else ""
                yield f"`{name}` | {metric} | {found['ratio']:.2f}x{interval} | {causes}"
        if benchmark["verdict"] not in ("passed", "regressed", "improved"):
            yield f"`{name}` | | {benchmark['verdict']} | {benchmark['reason']}"


if __name__ == "__main__":
    results, *given = sys.argv[1:]
    Path(results).mkdir(exist_ok=True)
    print("| To | Benchmark | Metric | Ratio | Causes |\n|---|---|---|---|---|")
    for before, after in itertools.pairwise(RELEASES):
        if not (path := Path(results, f"{after}.json").absolute()).exists():
            upgrade(before, after, path, given or ["--perf-tier=full", "-k", SELECTION])
        for row in rows(json.loads(path.read_text())):
            print(f"| {after} | {row} |", flush=True)
