"""Prove a GPU runner: run the suite and `explain`, and gate a planted change in each framework.

python scripts/gpu_check/check.py [--fake] [--only CHECK]...
"""

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from perfsuite.common.report import text

HERE = Path(__file__).parent.resolve()
EDITS = {
    "return run(seconds)": "return run(float(seconds))",
    "run(1 * seconds)": "run(20 * seconds)",
    "allocate(100)": "allocate(1500)",
    '"relu", 8': '"relu6", 8',
    '"relu", 2': '"relu", 20',
}
PACE = """
import device, time
device.read(device.launch(100))
began = time.perf_counter()
device.read(device.launch(100))
print(round(100 / (time.perf_counter() - began)))
"""
# Each gate has its arguments and, by a part of an id and a metric, whether that must regress.
GATES = {
    "benchmark": (
        ["--", "check_benchmarks.py"],
        {("unchanged", "time"): False, ("slower", "time"): True, ("larger", "device_memory"): True},
    ),
    "command": (
        ["--command=python train.py unchanged", "--command=python train.py slower"],
        {
            ("unchanged", "time"): False,
            ("unchanged", "device_memory"): False,
            ("slower", "time"): True,
            ("slower", "device_memory"): True,
        },
    ),
    "tests": (
        ["--tests", "--", "check_tests.py"],
        {("all tests", "time"): False, ("[slower]", "time"): True},
    ),
    "model": (
        ["--tests", "--", "check_tests.py::test[unchanged]", "check_models.py"],
        {(":unchanged_model", "time"): False, (":slower_model", "time"): True},
    ),
}
CHECKS = ("suite", "explain", "idle", *GATES)
ONLY_TENSORFLOW = ("suite", "explain", "model")


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stdout + done.stderr


def make_project(folder, device):
    shutil.copytree(HERE / "project", folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(HERE / "devices" / device, folder / "device.py")
    (folder / "conftest.py").write_text("import device\n")
    (folder / "pyproject.toml").write_text('[tool.perfsuite]\nlimit = "50%"\ndevice = "gpu"\n')
    code, pace, printed = run(folder, sys.executable, "-B", "-c", PACE)
    if code:
        sys.exit(f"{device} cannot run a kernel:\n{printed}")
    source = (folder / "work.py").read_text().replace("= 1000", f"= {pace.split()[-1]}")
    (folder / "work.py").write_text(source)
    for step in ("init -qb main", "add -A", "-c user.name=x -c user.email=x commit -qm x"):
        run(folder, "git", *step.split())
    for old, new in EDITS.items():
        source = source.replace(old, new)
    (folder / "work.py").write_text(source)


def perfsuite(folder, command, *arguments):
    (output := folder.parent / "result.json").write_text("{}")
    words = (sys.executable, "-m", "perfsuite", command, "--json", output, *arguments)
    return run(folder, *words)[2], json.loads(output.read_text())


def gate(folder, name):
    arguments, expected = GATES[name]
    printed, result = perfsuite(folder, "gate", "HEAD", *arguments)
    rows = []
    for (part, metric), must_regress in expected.items():
        named = (row for row in result.get("benchmarks", ()) if part in row["id"])
        found = next((row["metrics"][metric] for row in named if metric in row["metrics"]), {})
        verdict = found.get("verdict", "not measured")
        is_right = verdict in (("regressed",) if must_regress else ("passed", "improved"))
        outcome = f"{verdict}, {found['ratio']:.2f}x" if found.get("ratio") else verdict
        rows.append((f"{part.strip('[]:')}: {metric}", outcome, is_right))
    problems = result.get("problems", ["no result"])
    return printed, [*rows, *(("the run", problem[:60], False) for problem in problems)]


def idle(folder):
    printed, result = perfsuite(folder, "gate", "HEAD", "--tests", "--", "check_idle.py")
    is_refused = any("measured the CPU" in problem for problem in result.get("problems", ()))
    return printed, [("the GPU is only listed", "refused" if is_refused else "passed", is_refused)]


def explain(folder):
    printed, result = perfsuite(folder, "explain", "loop.py")
    kinds = [finding["kind"] for finding in result.get("findings", ())]
    return printed, [("predict in a loop", ", ".join(kinds), "predict_in_loop" in kinds)]


def suite(is_fake):
    """The fake device cannot run the suite's own kernels, so those run once on the processor."""
    where = ["--benchmark-disable", "-k", "conv"] if is_fake else ["--perf-device=gpu"]
    code, output, printed = run(HERE.parents[1], sys.executable, "-m", "pytest", "-q", *where)
    return printed, [("the default tier", output.strip().rpartition("\n")[2][:60], code == 0)]


def check(name, folder, is_fake):
    """Returns what was printed, and each case with its result and whether that is right."""
    if name in GATES:
        return gate(folder, name)
    return suite(is_fake) if name == "suite" else {"idle": idle, "explain": explain}[name](folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fake", action="store_true", help="Use a fake device.")
    parser.add_argument("--only", action="append", choices=CHECKS)
    options, table = parser.parse_args(), []
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    installed = filter(importlib.util.find_spec, ("tensorflow", "torch", "jax"))
    for framework in ["tensorflow"] if options.fake else installed:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "project")
            make_project(folder, "fake.py" if options.fake else f"on_{framework}.py")
            for name in options.only or CHECKS:
                if name in ONLY_TENSORFLOW and framework != "tensorflow":
                    continue
                print(f"{framework}: {name}", end="", flush=True)
                began = time.monotonic()
                printed, rows = check(name, folder, options.fake)
                took = f"{time.monotonic() - began:.0f} s"
                ending = "" if all(row[2] for row in rows) else f", FAILED\n{printed}"
                print(f", {took}{ending}", flush=True)
                table += (
                    ("ok" if is_right else "FAILED", framework, name, took, *words)
                    for *words, is_right in rows
                )
    print("\n".join(text.table([("", "framework", "check", "took", "case", "result"), *table])))
    sys.exit(any(row[0] != "ok" for row in table) or not table)


if __name__ == "__main__":
    main()
