"""The pytest plugin. Loading it imports neither TensorFlow, Keras, OpenCV nor SciPy."""

import os
from typing import Any

import pytest

from perfsuite import settings
from perfsuite.errors import PerfsuiteError
from perfsuite.plugin import alternating, bridge, placement, selection, startup
from perfsuite.plugin.alternating import Alternating
from perfsuite.plugin.comparing import Comparing
from perfsuite.plugin.fixtures import (
    perf_classifier,
    perf_images,
    perf_scaled_model,
    perf_segmenter,
    perf_triples,
    perf_volumes,
)
from perfsuite.plugin.saving import Recording
from perfsuite.plugin.timing import perf
from perfsuite.plugin.usage import usage_errors

__all__ = [
    "perf",
    "perf_classifier",
    "perf_images",
    "perf_scaled_model",
    "perf_segmenter",
    "perf_triples",
    "perf_volumes",
    "prepare_findings",
    "suite_findings",
]

_RULES = pytest.StashKey[list[str]]()


def suite_findings(config: pytest.Config) -> list[str]:
    """What this run of the shipped suite says about each of its questions."""
    from perfsuite.suite.findings import answer_lines

    plugin, run = config.pluginmanager.get_plugin(alternating.NAME), bridge.measurements(config)
    return answer_lines(
        list(map(plugin.with_rounds, run)) if isinstance(plugin, Alternating) else run
    )


def prepare_findings(config: pytest.Config) -> None:
    """Have the calls that `suite_findings` compares timed again after the last test, in turn."""
    manager = config.pluginmanager
    if not (manager.has_plugin("perfsuite-worker") or manager.has_plugin(alternating.NAME)):
        manager.register(Alternating(), alternating.NAME)


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    group = parser.getgroup("perfsuite")
    group.addoption(
        "--perf-device",
        choices=settings.DEVICES,
        help="cpu hides every GPU; gpu makes it an error to run without one.",
    )
    group.addoption(
        "--perf-tier",
        choices=settings.TIERS,
        default="default",
        help="full adds the tests marked perf(tier='full').",
    )
    group.addoption(
        "--perf-rebuild",
        action="store_true",
        help="With --benchmark-compare: measure the baseline with the packages that it had.",
    )
    group.addoption(
        "--perf-all",
        action="store_true",
        help="With --benchmark-compare: hold every benchmark to the limit, reached or not.",
    )
    group.addoption(
        "--perf-debug",
        action="store_true",
        help="With --benchmark-compare: log what was reached, each pair and each decision.",
    )
    config: Any = pluginmanager.get_plugin("pytestconfig")
    config.stash[startup.PARSER] = parser
    config.stash[startup.VARIABLES] = dict(os.environ)


def pytest_plugin_registered(manager: pytest.PytestPluginManager) -> None:
    """Take over compare-fail before pytest parses it, whichever plugin is loaded first."""
    config: Any = manager.get_plugin("pytestconfig")
    if _RULES in config.stash or not manager.has_plugin("benchmark"):
        return
    config.stash[_RULES] = []
    try:
        opted_in = settings.find_table(config.rootpath) is not None
    except PerfsuiteError:
        return  # pytest_configure reports it.
    if opted_in:
        bridge.collect_rules(config.stash[startup.PARSER], config.stash[_RULES])


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "perf(limit=, device=, tier=, ...): perfsuite's options for one test."
    )
    config.pluginmanager.register(selection)
    if not hasattr(config.option, "benchmark_compare"):
        return
    with usage_errors():
        if config.pluginmanager.has_plugin("perfsuite-worker"):
            placement.select_device(config.option.perf_device)
            return
        project = settings.load(config.rootpath)
        if project:
            config.option.perf_device = config.option.perf_device or project.device
        placement.select_device(config.option.perf_device)
        config.pluginmanager.register(Recording(opted_in=project is not None))
        if project:
            config.pluginmanager.register(Comparing(config, config.stash.get(_RULES, [])))
