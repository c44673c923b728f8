"""Which tests this side has, and what the gate needs to know about each."""

from __future__ import annotations

import ast
import functools
import hashlib
import inspect
import os
import textwrap
from pathlib import Path
from typing import Any

from . import codspeed
from .protocol import CollectedTest, Job


@functools.cache
def _fingerprint(function: Any) -> str:
    """Of the syntax tree, so a comment is no edit, and as text, so a newer Python is none."""
    try:
        source = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
    except (OSError, TypeError, SyntaxError):
        return ""
    return hashlib.sha256(source.encode("utf-8", "replace")).hexdigest()[:16]


def portable(text: str, job: Job) -> str:
    """Name the user's checkout where `text` names this side's copy of it."""
    for spell in (str, lambda path: path.encode("unicode_escape").decode()):
        text = text.replace(spell(job.tree), spell(job.repository))
    return text


def describe(item: Any, job: Job) -> CollectedTest:
    options: dict[str, Any] = {}
    for marker in item.iter_markers("perf"):
        options = {**marker.kwargs, **options}
    whole_tests = item.config.pluginmanager.get_plugin(codspeed.NAME).whole_tests
    is_benchmark = codspeed.uses_fixture(item) or item in whole_tests
    return CollectedTest(
        portable(item.nodeid, job),
        is_benchmark,
        options,
        _fingerprint(getattr(item, "function", None)) if is_benchmark else "",
        Path(os.path.relpath(item.path, job.tree)).as_posix(),
        (item.location[1] or 0) + 1,
    )


def matches(item: Any, argument: str, job: Job) -> bool:
    """Whether a command-line path or test id selects `item`."""
    path, _, wanted = argument.partition("::")
    place = _resolved(path)
    name = portable(item.nodeid, job).partition("::")[2]
    wanted = portable(wanted, job)
    return (place == item.path or place in item.path.parents) and (
        not wanted or name == wanted or name.startswith((f"{wanted}[", f"{wanted}::"))
    )


@functools.cache
def _resolved(path: str) -> Path:
    return Path(os.path.normpath(Path.cwd() / path))
