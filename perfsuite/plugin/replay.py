"""Measuring a saved run's source again, paired with today's, from inside pytest."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from perfsuite.checkout import snapshots
from perfsuite.checkout.environments import Origin
from perfsuite.checkout.git import Repository
from perfsuite.errors import PerfsuiteError
from perfsuite.gate import compare
from perfsuite.gate.processes.signals import interruptible
from perfsuite.gate.request import Request
from perfsuite.judge import environment_diff
from perfsuite.plugin import bridge, stale_bytecode, startup
from perfsuite.plugin.plain_run import PlainRun
from perfsuite.plugin.usage import usage_errors
from perfsuite.report import text
from perfsuite.report.progress import Progress, Step
from perfsuite.results.gate_result import Result
from perfsuite.results.saved_run import SavedRun
from perfsuite.worker import arguments, clock, device, environment
from perfsuite.worker.recording import Recorder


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
        options, without=("--benchmark-json", "--benchmark-compare", "--perf-all")
    )
    return Request(
        folder=folder,
        base=commit,
        python=sys.executable,
        base_python=base_python,
        head_python=head_python,
        pins=False,
        limit=limit,
        all=config.option.perf_all,
        pytest_args=tuple(words),
        paths=paths,
        variables=config.stash.get(startup.VARIABLES, None),
    )


class Replay:
    def __init__(self, comparison: compare.Comparison, plain: PlainRun, *, watched: bool) -> None:
        """Unless pytest's own run is `watched`, the gate runs head's tests again."""
        self._comparison, self._plain, self._watched = comparison, plain, watched
        self._started = time.monotonic()

    @property
    def measured(self) -> list[str]:
        return [test for test, run in self._plain.runs.items() if run.call]

    def will_measure(self, test: str) -> bool:
        run = self._plain.runs.get(test)
        due = not self._watched or self._comparison.settings.all or self._plain.refusal
        return bool(run and run.call and (due or run.reach.reasons or run.call.lazy))

    def finish(self) -> Result:
        if self._plain.refusal:
            raise self._plain.refusal
        comparison, runs = self._comparison, self._plain.runs
        with interruptible():
            comparison.extend_budget(time.monotonic() - self._started)
            comparison.take_plain_runs(
                {test: runs[test] for test in self.measured}, watched=self._watched
            )
            comparison.measure()
        return comparison.result()


@contextmanager
def opened(
    session: pytest.Session, baselines: Sequence[SavedRun], limit: float | None
) -> Iterator[Replay]:
    """Both sides are made before pytest runs the tests, which may write to the checkout."""
    config, children = session.config, clock.children()
    with ExitStack() as stack:
        progress = stack.enter_context(Progress(sys.stderr, own_line=True))
        request = replace(_request(config, baselines, limit), show=progress)
        with interruptible():
            comparison = stack.enter_context(compare.opened(request))
            # An unpaired comparison would time the old code as well, so this ends the run.
            with usage_errors():
                stale_bytecode.refuse(
                    comparison.sources.repository.root, comparison.sources.changed
                )
            if not comparison.has_nothing_to_measure:
                comparison.collect()
        progress.clear()
        recorder, root = None, str(comparison.sources.repository.root)
        # A coverage tool or a debugger has the one tracer that Python allows.
        if (watch := comparison.watch_for_checkout()) and not sys.gettrace():
            recorder = Recorder(root, watch, clock.children() - children)
            stack.callback(recorder.close)
        plain = PlainRun(
            recorder, comparison.trackers.get("head"), comparison.project_modules(), root
        )
        watched = bool(recorder) or not comparison.watches
        if limit and (comparison.settings.all or not watched):
            # Every benchmark's report is held back, so pytest shows no progress of its own.
            plain.on_test = lambda done: progress(Step("testing", done, len(session.items)))
        known = comparison.benchmarks | baselines[0].measurements.keys()
        plain.last_benchmark = next(
            (i.nodeid for i in session.items[::-1] if i.nodeid in known), None
        )
        for name, plugin in {"perfsuite-recorder": recorder, "perfsuite-plain-run": plain}.items():
            if plugin:
                config.pluginmanager.register(plugin, name)
                stack.callback(config.pluginmanager.unregister, name=name)
        stack.enter_context(bridge.around_timing(plain.around_timing))
        # The workers will need some of the GPU's memory while this process still holds its own.
        os.environ.update(device.SHARE_THE_GPU | os.environ)
        yield Replay(comparison, plain, watched=watched)
