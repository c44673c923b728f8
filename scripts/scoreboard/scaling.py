"""The gate's cost a benchmark, with 50 and with 500: python scripts/scoreboard/scaling.py"""

import sys
import tempfile
import time
from pathlib import Path

from measure import commit, run

# A counted clock makes every benchmark clear at its first look, so only the overhead is left.
TEST = """
import pytest, time
now = [0.0]
def work(): now[0] += 0.01
@pytest.mark.benchmark(timer=lambda: now[0] + time.perf_counter() * 1e-6)
@pytest.mark.parametrize("number", range({count}))
def test_work(benchmark, number): benchmark(work)
"""

for count in (50, 500):
    with tempfile.TemporaryDirectory() as folder:
        (tree := Path(folder, "project")).mkdir()
        (tree / "test_work.py").write_text(TEST.format(count=count))
        run(tree, "git", "init", "-qb", "main")
        commit(tree)
        start = time.monotonic()
        run(tree, sys.executable, "-m", "perfsuite", "gate")
        print(f"{count} benchmarks: {(time.monotonic() - start) / count * 1e3:.0f} ms each")
