"""What the plugin keeps from before pytest loads the project's conftest files."""

import pytest

PARSER = pytest.StashKey[pytest.Parser]()
VARIABLES = pytest.StashKey[dict[str, str]]()
"""The environment. What head's conftest.py adds to it must not reach base."""
