"""Settings and closing findings for the suite. The fixtures come from the perfsuite plugin."""

import os

import pytest
from hypothesis import HealthCheck, settings

from perfsuite.plugin import prepare_findings, suite_findings
from perfsuite.workloads import runtimes

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ["KERAS_BACKEND"] = "tensorflow"

settings.register_profile(
    "perfsuite",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("perfsuite")


def pytest_configure(config):
    prepare_findings(config)


def pytest_runtest_setup(item):
    style = item.callspec.params.get("style") if hasattr(item, "callspec") else None
    if style in runtimes.NAMES and (reason := runtimes.missing(style)):
        pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_terminal_summary(terminalreporter, config):
    yield
    if lines := suite_findings(config):
        terminalreporter.section("findings from this run")
        for line in lines:
            terminalreporter.line(line)


@pytest.fixture
def folder(tmp_path_factory):
    """It outlasts its test, because the findings time the test's call again at the end."""
    return tmp_path_factory.mktemp("files")
