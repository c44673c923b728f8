"""Run one gate on two real trees, again and again, and append each run to a log.

python scripts/scoreboard/measure.py LOG.jsonl TOOL CHANGE [--runs N] [--load quiet|hog|shared]

`hog` starts a bursty process beside the gate. `shared` only labels runs made beside other work.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROJECT = Path(__file__).with_name("project")
NAMES = re.findall(r"^def ([a-z]\w+)\(folder\)", (PROJECT / "work.py").read_text(), re.MULTILINE)
CHANGES = {
    "comment": [],
    "slow_10": ["slow_10"],
    "gross": ["slow_25", "stall", "threads"],
    "beyond": ["memory", "leak", "trace"],
}
METRICS = ("peak_memory", "leak", "traces", "graph_nodes")
TIME_ONLY = "[tool.perfsuite.limits]\n" + "".join(f'{name} = "off"\n' for name in METRICS)


def hog():
    """One core, busy about half of the time, in bursts of 50 ms to 1 s."""
    while multiprocessing.parent_process().is_alive():
        end = time.perf_counter() + random.uniform(0.05, 1)
        while time.perf_counter() < end:
            pass
        time.sleep(random.uniform(0.05, 1))


def run(tree, *command, check=True):
    # asv keeps a file in the home folder.
    env = os.environ | {"TREE": str(tree), "HOME": str(tree.parent), "TF_CPP_MIN_LOG_LEVEL": "3"}
    done = subprocess.run(command, cwd=tree, env=env, capture_output=True, text=True)
    if check and done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done


def commit(tree):
    run(tree, "git", "add", "-A")
    run(tree, "git", "-c", "user.name=x", "-c", "user.email=x", "commit", "-qm", "x")


def make_trees(tree, planted, *, time_only=False):
    shutil.copytree(PROJECT, tree, ignore=shutil.ignore_patterns("__pycache__"))
    (tree / "pytest.ini").write_text("[pytest]\n")
    before = {name: "memory_before" for name in planted if planted[name] == "memory"}
    (tree / "planted.json").write_text(json.dumps(before))
    if time_only:
        (tree / "pyproject.toml").write_text(TIME_ONLY + 'device_memory = "off"\n')
    run(tree, "git", "init", "-qb", "main")
    commit(tree)
    with (tree / "work.py").open("a") as source:
        source.write(f"# {random.random()}\n")
    (tree / "planted.json").write_text(json.dumps(planted))
    commit(tree)


def perfsuite(tree):
    output = tree.parent / "result.json"
    command = [sys.executable, "-m", "perfsuite", "gate", "HEAD~1", "--json", str(output)]
    done = run(tree, *command, check=False)
    found = json.loads(output.read_text())["benchmarks"]
    named = {one["id"].partition("[")[2].rstrip("]"): one for one in found}
    return {
        "failed": done.returncode != 0,
        "verdicts": {name: one["verdict"] for name, one in named.items()},
        "benchmarks": named,
    }


def pytest_benchmark(tree):
    command = [sys.executable, "-m", "pytest", "-p", "no:perfsuite"]
    run(tree, "git", "checkout", "-q", "main~1")
    run(tree, *command, "--benchmark-autosave")
    run(tree, "git", "checkout", "-q", "main")
    gate = ["--benchmark-compare", "--benchmark-compare-fail=median:5%"]
    done = run(tree, *command, *gate, check=False)
    flagged = re.findall(r"test_work\[(\w+)\].* has failed", done.stdout + done.stderr)
    return {"failed": done.returncode != 0, "verdicts": dict.fromkeys(flagged, "regressed")}


def asv(tree):
    command = [sys.executable, "-m", "asv"]
    machine = ["--machine", "scoreboard"]
    run(tree, *command, "machine", "--yes")
    run(tree, *command, "machine", "--yes", *machine)
    commits = run(tree, "git", "rev-parse", "main~1", "main").stdout.split()
    for one in commits:
        run(tree, "git", "checkout", "-q", one)
        run(tree, *command, "run", *machine, "--python=same", "--set-commit-hash", one)
    table = run(tree, *command, "compare", *machine, "--python=same", *commits).stdout
    flagged = re.findall(r"^\| *\+ .*time_work\('(\w+)'\)", table, re.MULTILINE)
    return {
        "failed": bool(flagged),
        "verdicts": dict.fromkeys(flagged, "regressed"),
        "table": table,
    }


TOOLS = {
    "perfsuite": perfsuite,
    "time-only": perfsuite,
    "pytest-benchmark": pytest_benchmark,
    "asv": asv,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("change", choices=CHANGES)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--load", choices=("quiet", "hog", "shared"), default="quiet")
    options = parser.parse_args()
    if options.load == "hog":
        multiprocessing.Process(target=hog, daemon=True).start()
    for _ in range(options.runs):
        # Faults are dealt in turn, so each benchmark meets each within a few runs.
        faults = CHANGES[options.change]
        logged = options.log.read_text() if options.log.exists() else ""
        turn = logged.count(f'"change": "{options.change}"')
        planted = {name: faults[(turn + i) % len(faults)] for i, name in enumerate(NAMES) if faults}
        with tempfile.TemporaryDirectory() as folder:
            make_trees(Path(folder, "project"), planted, time_only=options.tool == "time-only")
            start = time.monotonic()
            found = TOOLS[options.tool](Path(folder, "project"))
            seconds = round(time.monotonic() - start, 1)
        record = {"tool": options.tool, "change": options.change, "load": options.load}
        record |= {"seconds": seconds, "planted": planted, **found}
        with options.log.open("a") as log:
            log.write(json.dumps(record) + "\n")
        print(options.tool, options.change, f"{seconds} s", found["verdicts"], flush=True)


if __name__ == "__main__":
    main()
