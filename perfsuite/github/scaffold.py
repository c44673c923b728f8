"""What `perfsuite init` writes."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from perfsuite import suite
from perfsuite.checkout.git import Repository
from perfsuite.errors import PerfsuiteError
from perfsuite.files import MIB, read_text, write_bytes
from perfsuite.github import project_setup, vendoring
from perfsuite.settings_file import find_table

ACTION = Path(".github/actions/perfsuite")
WORKFLOW = Path(".github/workflows/performance.yml")
HISTORY = Path(".github/workflows/performance-history.yml")
COPIED = (
    Path(".github/workflows/performance-comment.yml"),
    ACTION / "action.yml",
)

SETTINGS = """[tool.perfsuite]
limit = "5%"  # `perfsuite calibrate` finds the limit that a runner can hold.
"""
EXAMPLE = '''"""An example benchmark. Put a call from your own project in place of `sorted`."""


def test_sorting(benchmark):
    values = [(number * 7919) % 10_007 for number in range(10_000)]

    ordered = benchmark(sorted, values)

    assert ordered[0] == 0
'''
_USES_A_FIXTURE = re.compile(
    rb"def test\w*\([^)]*\b((codspeed_)?benchmark|perf)\b|mark\.(codspeed_)?benchmark"
)


def _with_settings(path: Path) -> bytes:
    """Every byte of an existing file stays, and the new lines follow its conventions."""
    if not path.exists():
        return SETTINGS.encode()
    before, data = read_text(path, max_bytes=MIB), path.read_bytes()
    added = ("\n" if before.endswith("\n") else "\n\n") + SETTINGS
    try:
        tomllib.loads(before + added)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PerfsuiteError(f"cannot add settings to {path} ({error}); correct it") from None
    newline = "\r\n" if "\r\n" in before else "\n"
    return (before + added.replace("\n", newline)).encode(json.detect_encoding(data))


def workflow(path: Path, checkout: Mapping[str, Any], **values: str) -> str:
    """Each value is written as JSON, which YAML reads."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("perfsuite.github"),
        variable_start_string="<<",
        variable_end_string=">>",
        finalize=lambda value: json.dumps(value, ensure_ascii=False),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    return environment.get_template(f"{path.name}.jinja").render(values, checkout=checkout)


def _has_benchmarks(project: Path) -> bool:
    names = Repository(project).listing("ls-files", "-co", "--exclude-standard", "*.py")
    paths = (project / name for name in names if "site-packages" not in name)
    return any(path.is_file() and _USES_A_FIXTURE.search(path.read_bytes()) for path in paths)


def _start(root: Path) -> dict[str, str]:
    """The default branch, and a commit that will stay on it."""
    action = root / ACTION / "action.yml"
    if action.exists() and "since:" not in read_text(action, max_bytes=MIB):
        raise PerfsuiteError(
            f"{ACTION} is too old for --history; delete that folder, and run this again"
        )
    try:
        since, branch = Repository(root).merge_base("HEAD")
    except PerfsuiteError:
        raise PerfsuiteError(
            "--history needs a commit on the default branch to start from; make or fetch one"
        ) from None
    return {"since": since, "branch": branch.removeprefix("origin/")}


def write(project: Path, *, history: bool = False) -> Iterator[tuple[str, Path]]:
    """Yields what became of each file."""
    project, root = project.resolve(), Repository.around(project).root
    pyproject = project / "pyproject.toml"
    has_settings = find_table(project)
    with_settings = None if has_settings else _with_settings(pyproject)
    install = project_setup.install_command(project)
    cuda = " && uv pip install 'tensorflow[and-cuda]'" * project_setup.uses_tensorflow(project)
    checkout = project_setup.checkout_options(Repository(root))
    values = {
        "install": install,
        "python": project_setup.python_version(project),
        "folder": project.relative_to(root).as_posix(),
    }
    files = {
        root / WORKFLOW: workflow(WORKFLOW, checkout, gpu_install=install + cuda, **values).encode()
    }
    if history:
        files[root / HISTORY] = workflow(HISTORY, checkout, **_start(root), **values).encode()
    files |= {root / path: (suite.root() / path).read_bytes() for path in COPIED}
    name, content = vendoring.wheel()
    files[next((root / ACTION).glob("perfsuite*.whl"), root / ACTION / name)] = content
    if not _has_benchmarks(project):
        files[project / "tests/test_performance.py"] = EXAMPLE.encode()
    if with_settings:
        verb = "extended" if pyproject.exists() else "wrote"
        write_bytes(pyproject, with_settings)
        yield verb, pyproject
    for path, content in files.items():
        if os.path.lexists(path):
            yield "kept", path
        else:
            write_bytes(path, content)
            ignored = Repository(root).ask("check-ignore", str(path))
            yield "wrote (git ignores it, so use `git add -f`)" if ignored else "wrote", path
