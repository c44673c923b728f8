"""The scoreboard's tables, from measure.py's log: python scripts/scoreboard/summary.py LOG.jsonl"""

import json
import random
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from perfsuite.judge import resampling
from perfsuite.results.gate_result import Sample

SIMULATED_RUNS = 2000
METRICS = {"memory": "peak_memory", "leak": "leak", "trace": "traces"}


def grouped(runs, *keys):
    groups = defaultdict(list)
    for run in runs:
        groups[tuple(run[key] for key in keys)].append(run)
    return sorted(groups.items())


def unchanged(runs):
    for (tool, load), group in grouped(runs, "tool", "load"):
        verdicts = [one for run in group for one in run["verdicts"].values()]
        print(
            f"{tool}, {load}: {sum(run['failed'] for run in group)} of {len(group)} runs failed,",
            f"{verdicts.count('inconclusive')} benchmarks inconclusive,",
            f"median {statistics.median(run['seconds'] for run in group):.0f} s",
        )


def is_caught(run, name):
    if metric := METRICS.get(run["planted"][name]):
        return run["benchmarks"][name]["metrics"][metric]["verdict"] == "regressed"
    return run["verdicts"].get(name) == "regressed"


def planted(runs):
    for (tool, load), group in grouped(runs, "tool", "load"):
        found = defaultdict(list)
        for run in group:
            for name, fault in run["planted"].items():
                found[fault].append((name, is_caught(run, name)))
        for fault, cases in found.items():
            missed = [name for name, caught in cases if not caught]
            print(f"{tool}, {load}, {fault}: {len(cases) - len(missed)} of {len(cases)}", *missed)


def simulated(runs):
    """Recorded pairs, drawn again with their signs kept, so that any bias is kept too."""
    noise = defaultdict(list)
    for name, one in (item for run in runs for item in run.get("benchmarks", {}).items()):
        noise[name] += resampling.log_ratios(
            [Sample(**s) for s in one["metrics"]["time"]["samples"]]
        )
    rng, values = random.Random(0), list(noise.values())

    def verdicts(slowdown, count):
        runs = (
            resampling.simulate(values, 0.05, slowdown, rng, mirror=False) for _ in range(count)
        )
        return [[trial.verdict == "regressed" for trial in run] for run in runs]

    print(f"simulated: {sum(map(any, verdicts(0, SIMULATED_RUNS)))} of {SIMULATED_RUNS} failed")
    for name, caught in zip(noise, zip(*verdicts(0.1, 200), strict=True), strict=True):
        print(f"simulated, 10% slower, {name}: {statistics.fmean(caught):.0%} caught")


if __name__ == "__main__":
    log = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    same = [run for run in log if not run["planted"]]
    unchanged(same)
    planted([run for run in log if run["planted"]])
    for (load,), group in grouped([run for run in same if run["tool"] == "perfsuite"], "load"):
        print(f"With the noise of {load}:")
        simulated(group)
