"""Measuring a saved run's source again, paired with today's, from inside pytest."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from perfsuite.checkout import snapshots
from perfsuite.checkout.environments import Origin
from perfsuite.checkout.git import Repository
from perfsuite.errors import PerfsuiteError
from perfsuite.gate import compare
from perfsuite.gate.processes.signals import interruptible
from perfsuite.gate.request import Execution, Judging, Request, Subject
from perfsuite.judge import environment_diff
from perfsuite.plugin import stale_bytecode, startup
from perfsuite.plugin.usage import usage_errors
from perfsuite.report import debug_log, text
from perfsuite.report.progress import Progress, Step
from perfsuite.results.gate_result import Result
from perfsuite.results.saved_run import Measurement, SavedRun
from perfsuite.runtime import arguments, device, environment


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


def _changed_packages(saved: SavedRun) -> list[environment_diff.Difference]:
    """The project's own version follows its source, which is replayed."""
    now = environment.describe()
    own = {f"packages.{name}" for name in environment.editable_packages()}
    return [
        one
        for one in environment_diff.differences(saved.environment or {}, now)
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


def _request(config: pytest.Config, baselines: Sequence[SavedRun], limit: float | None) -> Request:
    commit, folder = _source(config, baselines), config.invocation_params.dir
    options, _ = arguments.split(config.stash[startup.PARSER], config.invocation_params.args)
    paths = tuple(config.args)
    if not folder.resolve().is_relative_to(_repository(config).root):
        paths, folder = tuple(str(Path(folder, path)) for path in paths), config.rootpath
    base_python, head_python = _pythons(config, baselines[0])
    # pytest-benchmark 4 empties its JSON file as it parses the flag, too early for a worker.
    words = arguments.words_of(
        options, without=("--benchmark-json", "--benchmark-compare", "--perf-all", "--perf-debug")
    )
    execution = Execution(
        python=sys.executable,
        base_python=base_python,
        head_python=head_python,
        pins=False,
        variables=config.stash.get(startup.VARIABLES, None),
    )
    return Request(
        Subject(folder=folder, base=commit, pytest_args=tuple(words), paths=paths),
        execution,
        Judging(limit=limit, all=config.option.perf_all, plain={}),
    )


class Replay:
    """pytest's own run stays plain. The gate's driver runs after it, and is told its times."""

    def __init__(self, driver: compare.Driver, request: Request, progress: Progress) -> None:
        self._driver, self._request, self._progress = driver, request, progress
        self.will_measure = driver.has_work
        self._tests_done = 0

    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        """While the benchmarks' reports are held back, pytest shows no progress of its own."""
        self._tests_done += 1
        self._progress(Step("pytest's own run", self._tests_done, len(item.session.items)))

    def finish(self, measured: Mapping[str, Measurement]) -> Result:
        plain = {
            test: (times.stats["min"], max(times.median, times.stats["mean"]))
            for test, times in measured.items()
        }
        with interruptible():
            result = self._driver.run(self._request.about(only=set(plain)).judged_by(plain=plain))
        if result.interrupted:
            raise KeyboardInterrupt
        return result


@contextmanager
def opened(
    session: pytest.Session, baselines: Sequence[SavedRun], limit: float | None
) -> Iterator[Replay]:
    """Both sides are made before pytest runs the tests, which may write to the checkout."""
    config, debug = session.config, session.config.option.perf_debug
    with ExitStack() as stack:
        progress = stack.enter_context(Progress(None if debug else sys.stderr, own_line=True))
        stack.enter_context(debug_log.shown(debug))
        request = _request(config, baselines, limit).run_with(show=progress)
        with interruptible():
            driver = stack.enter_context(compare.prepared(request))
        # An unpaired comparison would time the old code as well, so this ends the run.
        with usage_errors():
            stale_bytecode.refuse(driver.sources.repository.root, driver.sources.changed)
        progress.clear()
        replay = Replay(driver, request, progress)
        if limit and replay.will_measure:
            config.pluginmanager.register(replay)
            stack.callback(config.pluginmanager.unregister, replay)
        # The workers will need some of the GPU's memory while this process still holds its own.
        os.environ.update(device.SHARE_THE_GPU | os.environ)
        yield replay
