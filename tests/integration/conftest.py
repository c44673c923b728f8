"""A small project run by a real pytest, whose benchmarks cost what a fake clock says."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

CLOCK = """
now = 0.0

def read():
    global now
    now += 1e-7
    return now

def spend(seconds):
    global now
    now += seconds
"""

# Asking py-cpuinfo takes a second.
CONFTEST = """
import os

def pytest_benchmark_generate_machine_info():
    cpu = {"brand_raw": os.environ.get("CPU", "Xeon"), "hz_actual": os.environ.get("HZ", "2.0")}
    return {"system": "Linux", "node": str(os.getpid()), "cpu": cpu}
"""


@dataclass(frozen=True)
class Project:
    root: Path

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def costs(self, **seconds):
        tests = [
            f"@pytest.mark.benchmark(timer=clock.read, max_time=0.01)\n"
            f"def test_{name}(benchmark):\n    benchmark(clock.spend, {cost})\n"
            for name, cost in seconds.items()
        ]
        self.write("tests/test_costs.py", "import clock, pytest\n" + "\n".join(tests))

    def environment(self, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        return inherited | variables

    def run(self, *command, **variables):
        done = subprocess.run(
            command,
            cwd=self.root,
            env=self.environment(**variables),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=300,
        )
        print(done.stdout)
        return done

    def pytest(self, *args, **variables):
        return self.run(
            sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", *args, **variables
        )

    def perfsuite(self, *args, **variables):
        return self.run(sys.executable, "-m", "perfsuite", *args, **variables)

    def saved(self):
        return sorted(self.root.glob(".benchmarks/*/*.json"))

    def json(self, path):
        return json.loads((self.root / path).read_text(encoding="utf-8"))


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "내 project")
    project.write("pyproject.toml", "[tool.perfsuite]\n[tool.pytest.ini_options]\n")
    project.write("clock.py", CLOCK)
    project.write("conftest.py", CONFTEST)
    return project
