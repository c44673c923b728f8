"""The import path that released copies of the suite's conftest.py use."""

from perfsuite.suite.findings import answer_lines

__all__ = ["answer_lines"]
