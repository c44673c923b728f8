"""Measuring a saved run's source again, paired with today's, from inside pytest."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pytest

from perfsuite.errors import PerfsuiteError
from perfsuite.gate import run
from perfsuite.gate.interruption import INTERRUPTED
from perfsuite.gate.request import Request
from perfsuite.judge import environments
from perfsuite.report import text
from perfsuite.report.progress import Progress
from perfsuite.results.gate_result import Result
from perfsuite.results.saved_run import SavedRun
from perfsuite.sides import snapshots
from perfsuite.sides.environments import Origin
from perfsuite.sides.git import Repository
from perfsuite.worker import environment


def _repository(config: pytest.Config) -> Repository:
    repository = Repository.around(config.rootpath)
    ignored = repository.ask("check-ignore", str(config.rootpath)) is not None
    if ignored or "site-packages" in config.rootpath.resolve().relative_to(repository.root).parts:
        raise PerfsuiteError(f"git does not track {config.rootpath}")
    return repository


def snapshot(config: pytest.Config) -> dict[str, str]:
    """What a saved run records about its source: a commit, or why there is none."""
    try:
        return {"commit": snapshots.take(_repository(config))}
    except PerfsuiteError as error:
        return {"missing": str(error).partition(";")[0]}


def _changed_packages(saved: SavedRun) -> list[environments.Difference]:
    """The project's own version follows its source, which is replayed."""
    now = environment.describe()
    own = {f"packages.{name}" for name in environment.editable_packages()}
    return [
        one
        for one in environments.differences(saved.environment or {}, now)
        if (one.name == "python" or one.name.startswith("packages.")) and one.name not in own
    ]


def _pythons(config: pytest.Config, saved: SavedRun) -> tuple[str | None, str | None]:
    """Each side's interpreter, if this one will not do for both."""
    if not (changed := _changed_packages(saved)):
        return None, None
    listed = ", ".join(map(text.difference, changed[:3]))
    listed += f" and {len(changed) - 3} more" if changed[3:] else ""
    if changed[0].name == "python":
        raise PerfsuiteError(f"Python has changed ({listed}); save a new baseline")
    if not config.option.perf_rebuild:
        raise PerfsuiteError(
            f"packages have changed ({listed}); add --perf-rebuild to restore the baseline's"
        )
    versions = {one.name.removeprefix("packages."): one.base for one in changed}
    moves = {name: old and f"{name}=={old}" for name, old in versions.items()}
    origin = Origin.of(sys.executable, config.rootpath)
    return origin.build(moves), origin.build({})


def _source(config: pytest.Config, baselines: Sequence[SavedRun]) -> str:
    """The commit to replay. Raises PerfsuiteError with the reason why there is none."""
    if len(baselines) > 1:
        raise PerfsuiteError("several saved runs match; name one")
    (saved,) = baselines
    if not (commit := saved.source.get("commit")):
        why = saved.source.get("missing", "it was saved without a snapshot of its source")
        raise PerfsuiteError(f"the baseline cannot be replayed: {why}")
    if not _repository(config).commit(commit):
        raise PerfsuiteError("the baseline's source is not in this clone; save a baseline here")
    return commit


def _without_outputs(words: Iterable[str]) -> Iterator[str]:
    """pytest-benchmark 4 empties its JSON file as it parses the flag, too early for a worker."""
    remaining = iter(words)
    for word in remaining:
        if word == "--benchmark-json":
            next(remaining, None)
        elif not word.startswith("--benchmark-json="):
            yield word


def compare(session: pytest.Session, baselines: Sequence[SavedRun], limit: float | None) -> Result:
    config = session.config
    commit, folder = _source(config, baselines), config.invocation_params.dir
    words, paths = tuple(_without_outputs(config.invocation_params.args)), tuple(config.args)
    if not folder.resolve().is_relative_to(_repository(config).root):
        paths, folder = tuple(str(Path(folder, path)) for path in paths), config.rootpath
    base_python, head_python = _pythons(config, baselines[0])
    with Progress(sys.stderr) as progress:
        request = Request(
            folder=folder,
            base=commit,
            base_python=base_python,
            head_python=head_python,
            pins=False,
            limit=limit,
            pytest_args=words,
            paths=paths,
            only={i.nodeid for i in session.items if "benchmark" in getattr(i, "fixturenames", ())},
            show=progress,
        )
        result = run.run(request)
    if INTERRUPTED in result.problems:
        session.shouldstop = "interrupted"
    return result
