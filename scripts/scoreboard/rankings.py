"""Rank the eight ways of conv + pool at 500 again and again, and see whether the intervals hold.

python scripts/scoreboard/rankings.py [BUDGET]
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from measure import run

runs = []
WAYS = "test_conv_pool and 500 and not (litert or onnx or openvino)"
budget = ["--budget", sys.argv[1]] if sys.argv[1:] else []
for _ in range(5):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "ranking.json")
        arguments = ("rank", *budget, "--json", output, "--", "-k", WAYS)
        run(Path(__file__).parents[2], sys.executable, "-m", "perfsuite", *arguments)
        ranking = json.loads(output.read_text())
    runs.append(ways := ranking["groups"][0]["benchmarks"])
    widest = max(way["high"] / way["low"] for way in ways)
    print(f"{ranking['seconds']:.0f} s; the ends of the widest interval differ by {widest - 1:.0%}")

ratios = [{way["id"]: way["ratio"] for way in ways} for ways in runs]
held = [
    way["low"]
    <= statistics.median(ratio[way["id"]] / ratio[fastest["id"]] for ratio in ratios)
    <= way["high"]
    for fastest, *others in runs
    for way in others
]
print(f"{sum(held)} of {len(held)} intervals hold the median of the runs.")
