"""From `perfsuite init` to the comment, by the action's own steps on the example project."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
import yaml

from perfsuite.common import settings
from perfsuite.github import project_setup, scaffold

ROOT = Path(__file__).parents[2]


OWN_WORKFLOW = """
jobs:
  test:
    strategy: {matrix: {include: [{packages: tensorflow}, {packages: jax}]}}
    steps:
      - run: pip install -U pip && pip install -i https://example.org/simple -r dev.txt
      - run: pip install ${{ matrix.packages }} && pytest
"""


class Runner:
    """Runs the `run` steps of an action. The test itself moves the artifacts."""

    def __init__(self, project, temp, github):
        self.project, self.temp = project, temp
        temp.mkdir()
        self.variables = {
            "RUNNER_TEMP": str(temp),
            "GITHUB_ACTION_PATH": str(project.root / ".github/actions/perfsuite"),
            "GITHUB_EVENT_PATH": str(temp / "event.json"),
            "GITHUB_STEP_SUMMARY": str(temp / "summary.md"),
            "GITHUB_API_URL": github.url,
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_REPOSITORY": "org/app",
            "GITHUB_RUN_ID": "5",
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
            "PYTHONDONTWRITEBYTECODE": "",
            "UV_CONSTRAINT": str(ROOT / "constraints.txt"),
        }

    def step(self, name, event=None, **inputs):
        action = yaml.safe_load(
            Path(self.variables["GITHUB_ACTION_PATH"], "action.yml").read_text()
        )
        values = {f"inputs.{key}": one["default"] for key, one in action["inputs"].items()}
        values |= {f"inputs.{key.replace('_', '-')}": value for key, value in inputs.items()}
        token = "token" if inputs.get("step") in ("comment", "record") else ""
        values["(inputs.step == 'comment' || inputs.step == 'record') && github.token || ''"] = (
            token
        )
        values |= {"github.token": "token", "runner.os == 'Windows' && 'Scripts' || 'bin'": "bin"}
        (step,) = [one for one in action["runs"]["steps"] if one.get("name") == name]
        assert "${{" not in step["run"]
        env = {
            k: re.sub(r"\${{ (.*) }}", lambda m: values[m[1]], v) for k, v in step["env"].items()
        }
        (self.temp / "event.json").write_text(json.dumps(event))
        (self.temp / "summary.md").write_text("")
        shutil.rmtree(self.temp / "perfsuite-out", ignore_errors=True)
        env |= self.variables | {"UV_COMPILE_BYTECODE": "0"}
        return self.project.run("bash", "-eo", "pipefail", "-c", step["run"], **env)

    def download(self, source):
        shutil.rmtree(self.temp / "perfsuite-in", ignore_errors=True)
        shutil.copytree(source.temp / "perfsuite-out", self.temp / "perfsuite-in")


@pytest.fixture
def example(project):
    (project.root / "conftest.py").unlink()
    shutil.copytree(ROOT / "examples/thumbnails", project.root, dirs_exist_ok=True)
    project.commit()
    assert project.perfsuite("init", "--no-check", "--history").returncode == 0
    edit(project, "pyproject.toml", "[tool.perfsuite]", '[tool.perfsuite]\nlimit = "50%"')
    project.commit()
    return project


def edit(project, name, old, new):
    project.write(name, (project.root / name).read_text().replace(old, new))


def merge_into_clone(origin, clone):
    """What actions/checkout leaves for a pull request."""
    origin.commit()
    origin.git("checkout", "-qB", "merge", "main")
    origin.git("merge", "-q", "--no-ff", "-m", "merge", "topic")
    shutil.rmtree(clone.root, ignore_errors=True)
    origin.git("clone", "-q", "--depth=2", "-b", "merge", origin.root.as_uri(), str(clone.root))
    origin.git("checkout", "-q", "topic")


def test_an_unchanged_a_slowed_and_an_accepted_pull_request(example, github, tmp_path):
    clone = type(example)(tmp_path / "clone")
    example.git("checkout", "-qb", "topic")
    merge_into_clone(example, clone)
    heavy, light = (Runner(clone, tmp_path / name, github) for name in ("heavy", "light"))
    borrow = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    install = f'echo "{borrow}" > "$(echo "$VIRTUAL_ENV"/lib/*/site-packages)/zz.pth"'
    assert (
        heavy.step("Install the gate").returncode == light.step("Install the gate").returncode == 0
    )
    installed = heavy.step("Install the project", install=install, python_version=sys.executable)
    assert installed.returncode == 0
    pull = {"pull_request": {"number": 7, "head": {"repo": {"full_name": "fork/app"}}}}
    run = {"id": 5, "head_sha": "abc", "head_repository": {"full_name": "fork/app"}}

    def check(tests):
        merge_into_clone(example, clone)
        gate = heavy.step("Run perfsuite", pull, args=f"{tests} -p no:hypothesispytest")
        light.download(heavy)
        ended = "failure" if gate.returncode else "success"
        report = light.step("Run perfsuite", pull, step="report", cpu_job=ended)
        summary = (light.temp / "summary.md").read_text(encoding="utf-8")
        light.download(light)
        light.step("Run perfsuite", {"workflow_run": run | {"conclusion": ended}}, step="comment")
        (comment,) = github.comments
        assert (gate.returncode, comment["body"].partition("\n")[2]) == (report.returncode, summary)
        return report.returncode, summary, report.stdout

    code, summary, _ = check("-k 'shrink'")
    assert (code, summary.splitlines()[0]) == (0, "## ✅ Performance: passed")
    assert "1 unchanged" in summary
    assert "The GPU was not measured" in summary

    edit(example, "thumbnails/__init__.py", '"bilinear"', '"lanczos5"')
    code, summary, log = check("-k 'shrink'")
    assert (code, summary.splitlines()[0]) == (1, "## ❌ Performance: regressed")
    assert "ScaleAndTranslate" in summary
    assert "::error file=tests/test_speed.py,line=7,title=regressed%3A test_shrink::" in log

    # The ratio is widened, so that the next run's noise cannot take it past the one printed.
    entry = re.sub(r"ratio = .*", "ratio = 1000", re.search(r"(?s)```toml\n(.*?)```", summary)[1])
    example.write("pyproject.toml", (example.root / "pyproject.toml").read_text() + entry)
    code, summary, _ = check("-k 'shrink'")
    assert (code, summary.splitlines()[0]) == (0, "## ✅ Performance: accepted")


def test_a_project_that_replaces_its_environment_leaves_the_gates_alone(example, github, tmp_path):
    runner = Runner(example, tmp_path / "runner", github)
    runner.step("Install the gate")
    replace = f'uv venv --clear -p {sys.executable} "$VIRTUAL_ENV"'

    assert (
        runner.step(
            "Install the project", install=replace, python_version=sys.executable
        ).returncode
        == 0
    )
    assert example.run(runner.temp / "perfsuite-gate/bin/perfsuite", "--version").returncode == 0
    fixtures = example.run(runner.temp / "perfsuite-env/bin/pytest", "--fixtures", "--ignore=tests")
    assert "perf_images" in fixtures.stdout


@pytest.mark.parametrize(
    ("files", "python", "install"),
    [
        (
            {".python-version": "# 3.8\ncpython-3.10.4", "uv.lock": ""},
            "3.10",
            "uv sync --active --frozen",
        ),
        ({"pyproject.toml": "[project]\nrequires-python = '<3.11'"}, "3.10", "uv pip install -e ."),
        (
            {"pyproject.toml": "project.optional-dependencies.test=[]\ndependency-groups.dev=[]"},
            "3.11",
            "uv pip install -e '.[test]' --group dev",
        ),
        (
            {"Pipfile": "[packages]\nkeras = '>=3'\n[dev-packages]\nme = {path = '.'}"},
            "3.11",
            "uv pip install 'keras>=3'",
        ),
        (
            {"environment.yml": "dependencies: [python=3.9, conda-forge::opencv=4, {pip: [tqdm]}]"},
            "3.11",
            "uv pip install opencv-python-headless tqdm",
        ),
        (
            {".github/workflows/ci.yml": OWN_WORKFLOW},
            "3.11",
            "uv pip install -r dev.txt tensorflow",
        ),
    ],
)
def test_the_workflow_follows_the_projects_python_and_installer(tmp_path, files, python, install):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert project_setup.python_version(tmp_path) == python
    assert project_setup.install_commands(tmp_path, tmp_path)[0] == install


@pytest.mark.parametrize("whose", ["ours", "a user's"])
def test_the_workflows_pass_actionlint_and_zizmor(example, program, whose):
    folder = ROOT if whose == "ours" else example.root
    zizmor = Path(sysconfig.get_path("scripts"), "zizmor")
    workflows = list(folder.glob(".github/workflows/*.yml"))

    for command in ([program("actionlint"), *workflows], [zizmor, "--offline", ".github"]):
        assert subprocess.run(command, cwd=folder).returncode == 0


def test_init_overwrites_nothing_and_its_example_runs(project):
    original = b"\xef\xbb\xbf# \xed\x95\x9c\r\n[tool.ruff]"
    (project.root / "pyproject.toml").write_bytes(original)
    project.write(".github/workflows/performance-comment.yml", "mine")
    project.write(".python-version", "3.12.4")
    project.commit()

    first = project.perfsuite("init", "--no-check")
    extended = (project.root / "pyproject.toml").read_bytes()
    project.commit()
    project.perfsuite("init", "--no-check")

    assert extended.startswith(original + b"\r\n\r\n[tool.perfsuite]\r\n")
    assert "kept .github/workflows/performance-comment.yml" in first.stdout
    assert '"3.12"' in (project.root / ".github/workflows/performance.yml").read_text()
    assert project.git("status", "--porcelain") == ""
    project.write("pyproject.toml", "[tool.perfsuite]")  # pytest itself refuses a BOM.
    assert "1 passed" in project.pytest().stdout


@pytest.mark.parametrize(
    ("module", "code", "line"),
    [("yaml", 0, "pytest && uv pip install pyyaml"), ("absent", 2, "pytest")],
)
def test_init_tries_its_install_line_and_adds_only_a_package_that_it_knows(
    project, module, code, line
):
    project.write("tests/test_plain.py", f"import {module}\ndef test_it(): pass")
    project.commit()

    done = project.perfsuite("init", UV_CONSTRAINT=str(ROOT / "constraints.txt"))

    assert (done.returncode, "collecting the tests" in done.stdout) == (code, True)
    assert f'install: "uv pip install {line}"' in (project.root / scaffold.WORKFLOW).read_text()
    assert ("No module named 'absent'" in done.stdout) == bool(code)


def test_init_leaves_each_kind_its_own_limit(project):
    project.write("pyproject.toml", "[tool.pytest.ini_options]")
    project.write("tests/test_plain.py", "def test_it(): pass")
    project.commit()

    project.perfsuite("init", "--no-check")

    assert tomllib.loads((project.root / "pyproject.toml").read_text())["tool"]["perfsuite"] == {}


def test_init_adds_commands_to_settings_and_needs_no_example_beside_tests(project):
    project.write("pyproject.toml", "[tool.perfsuite]  # mine\nlimit = '9%'\n")
    project.write("tests/test_plain.py", "def test_it(): pass")
    project.commit()

    plain = project.perfsuite("init", "--no-check").stdout
    project.perfsuite("init", "--no-check", "--command", 'python "내 train.py"')

    assert "will judge the ordinary tests" in plain
    assert not (project.root / "tests/test_performance.py").exists()
    chosen = settings.load(project.root)
    assert (chosen.limit, chosen.commands) == (0.09, ('python "내 train.py"',))
    assert (
        "lists `commands` already"
        in project.perfsuite("init", "--no-check", "--command", "other").stdout
    )


def test_shards_cover_every_benchmark_once_and_merge(project, tmp_path):
    project.costs(a=0.01, b=0.01, c=0.01)
    project.commit()
    project.costs(a=0.01, b=0.02, c=0.01)
    paths = [tmp_path / "1.json", tmp_path / "2.json"]
    for number, path in enumerate(paths, 1):
        project.gate("--shard", f"{number}/2")
        (tmp_path / "result.json").rename(path)

    merged = project.gate(*paths, command="report")
    project.costs(a=0.01, b=0.01, c=0.01)
    project.gate("--shard", "2/2")
    (tmp_path / "result.json").replace(paths[1])

    assert (merged.code, merged.verdicts) == (1, {"a": "passed", "b": "regressed", "c": "passed"})
    assert project.gate(*paths, command="report").code == 2


def test_this_repositorys_workflow_is_the_one_that_init_writes():
    install = "uv pip install -c constraints.txt -e "
    written = scaffold.workflow(
        scaffold.WORKFLOW,
        {},
        install=f"{install}.",
        gpu_install=f"{install}'.[gpu]'",
        python="3.11",
        folder=".",
    )

    assert yaml.safe_load(written) == yaml.safe_load((ROOT / scaffold.WORKFLOW).read_text())


def test_this_repository_records_its_history_as_init_would():
    ours = (ROOT / scaffold.HISTORY).read_text()
    values = {"install": "uv pip install -c constraints.txt -e .", "python": "3.11", "folder": "."}
    since = re.search(r'since: "(\w+)"', ours)[1]

    assert scaffold.workflow(scaffold.HISTORY, {}, branch="main", since=since, **values) == ours


def test_history_is_measured_by_one_job_and_pushed_by_another(project, github, tmp_path):
    project.costs(a=0.01)
    project.commit()
    project.perfsuite("init", "--no-check", "--history")
    project.commit()
    jobs = yaml.safe_load((project.root / scaffold.HISTORY).read_text())["jobs"]
    since, runners = jobs["measure"]["steps"][1]["with"]["since"], []
    for name in ("measure", "record"):
        project.git("clone", "-q", ".", str(tmp_path / name))
        runners.append(Runner(type(project)(tmp_path / name), tmp_path / f"{name}-temp", github))
        runners[-1].step("Install the gate")
    measure, record = runners
    measure.step("Install the project", python_version=sys.executable)

    assert measure.step("Fetch other commits' files", since=since).stdout == ""
    assert measure.step("Run perfsuite", step="history", since=since).returncode == 0
    record.download(measure)
    assert record.step("Run perfsuite", step="record").returncode == 0
    assert "test_a" in (measure.temp / "perfsuite-out/page/index.html").read_text()
    assert len(project.git("notes", "--ref=perfsuite", "list").splitlines()) == 2
    assert [job["permissions"].get("contents") for job in jobs.values()] == ["read", "write", None]
