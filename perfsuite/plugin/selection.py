"""The `perf` marker, and the tier it puts a test in."""

from typing import Any

import pytest

from perfsuite import settings
from perfsuite.plugin.usage import usage_errors
from perfsuite.runtime import markers


def marker_options(item: pytest.Item) -> dict[str, Any]:
    """All of a test's `perf` markers merged; the closest wins."""
    options: dict[str, Any] = {}
    for marker in item.iter_markers("perf"):
        options = dict(marker.kwargs) | options
    if item.config.pluginmanager.has_plugin("perfsuite-worker"):
        return settings.readable_marker(options)  # The gate reports mistakes.
    return settings.parse_marker(options, item.nodeid)


def _owns_marker(config: pytest.Config) -> bool:
    """A project that does not use perfsuite may have a `perf` marker of its own."""
    if config.pluginmanager.has_plugin("perfsuite-worker"):
        return True
    return settings.find_table(config.rootpath) is not None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("codspeed", False):
        markers.drop_foreign_arguments(items)
    with usage_errors():
        everywhere = _owns_marker(config)
        left_out = [
            item
            for item in items
            if (everywhere or "perf" in getattr(item, "fixturenames", ()))
            and marker_options(item).get("tier") == "full"
            and config.option.perf_tier != "full"
        ]
    if left_out:
        config.hook.pytest_deselected(items=left_out)
        dropped = set(left_out)
        items[:] = [item for item in items if item not in dropped]
