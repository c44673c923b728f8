"""Bisect and history on made-up repositories: python history.py [step] [unchanged] [creep]"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

from measure import run

TEST = "import work\n\ndef test_work(benchmark):\n    benchmark(work.run)\n"
WORK = "def run():\n    edit = {edit}\n    return sum(range({size})) > -edit\n"
TRIALS = 20


def repository(folder, sizes):
    """Every commit edits the function, so reach saves nothing. Returns the commits."""
    run(folder, "git", "init", "-q")
    (folder / "test_work.py").write_text(TEST)
    for edit, size in enumerate(sizes):
        (folder / "work.py").write_text(WORK.format(edit=edit, size=round(20_000 * size)))
        run(folder, "git", "add", ".")
        run(folder, "git", "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm", f"{edit}")
    return run(folder, "git", "rev-list", "--reverse", "HEAD").stdout.split()


def perfsuite(folder, *words):
    start, output = time.monotonic(), folder / ".git/result.json"
    run(folder, sys.executable, "-m", "perfsuite", *words, "--json", output, check=False)
    return json.loads(output.read_text()), time.monotonic() - start


def step(scratch):
    named, bisecting, gating, rng = 0, 0.0, 0.0, random.Random(0)
    for trial in range(TRIALS):
        (folder := scratch / str(trial)).mkdir()
        guilty = rng.randint(1, 64)
        commits = repository(folder, [1.25 if n >= guilty else 1 for n in range(65)])
        found, seconds = perfsuite(folder, "bisect", commits[0])
        named += [one["commit"] for one in found["culprits"]] == [commits[guilty]]
        bisecting, gating = bisecting + seconds, gating + perfsuite(folder, "gate", commits[0])[1]
    cost = f"{bisecting / TRIALS:.1f} s each, {bisecting / gating:.1f}x a failing gate"
    print(f"a 25% step among 64 commits: named alone {named} times in {TRIALS}, {cost}")


def history(folder, sizes):
    commits = repository(folder, sizes)
    found, seconds = perfsuite(folder, "history", f"{commits[0]}..HEAD")
    (benchmark,) = found["benchmarks"]
    again = perfsuite(folder, "history", f"{commits[0]}..HEAD")[1]
    print(
        f"{len(sizes) - 1} commits, {sizes[-1] - 1:+.0%} in all: {len(benchmark['steps'])} steps,",
        f"creep {benchmark.get('creep')}, in {seconds:.0f} s and then {again:.1f} s",
    )


CASES = {
    "step": step,
    "unchanged": lambda folder: history(folder, [1] * 101),
    "creep": lambda folder: history(folder, [1.4 ** (n / 30) for n in range(31)]),
}

for name in sys.argv[1:] or CASES:
    with tempfile.TemporaryDirectory() as made:
        CASES[name](Path(made))
