"""What `perfsuite explain` adds to a script's time, and what its remedy really saves.

python scripts/scoreboard/explain.py sound.py
python scripts/scoreboard/explain.py slow.py mended.py
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# TensorFlow's import varies by more than a small remedy saves, so it is left out.
TIMED = """import keras, runpy, sys, tensorflow, time
began = time.perf_counter()
runpy.run_path(sys.argv[1], run_name="__main__")
print(time.perf_counter() - began)"""


def seconds(*words):
    began = time.perf_counter()
    subprocess.run([sys.executable, *words], capture_output=True)
    return time.perf_counter() - began


def work(script):
    done = subprocess.run([sys.executable, "-c", TIMED, script], capture_output=True, check=True)
    return float(done.stdout.split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script")
    parser.add_argument("mended", nargs="?")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "result.json")
        explain = ["-m", "perfsuite", "explain", given.script, "--json", result]
        if not given.mended:
            ratios = [seconds(*explain) / seconds(given.script) for _ in range(given.runs)]
            print(f"{given.script}: {statistics.median(ratios):.2f} times as long under explain")
            return
        seconds(*explain)
        found = json.loads(result.read_text())["findings"][0]
        saved = statistics.median(
            work(given.script) - work(given.mended) for _ in range(given.runs)
        )
        print(
            f"{found['kind']}: reported {found['gain']:.2f} s, saved {saved:.2f} s by",
            found["remedy"],
        )


main()
