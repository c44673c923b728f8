"""Counting TensorFlow's traces, process-wide."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def recording_traces() -> Iterator[list[str]]:
    """Yield a list that gains the name of each function traced inside the block."""
    names: list[str] = []
    module: Any = sys.modules.get("tensorflow.python.framework.func_graph")
    if module is None:
        yield names
        return
    original = module.func_graph_from_py_func

    def record(*args: Any, **kwargs: Any) -> Any:
        names.append(str(args[0] if args else kwargs.get("name")))
        return original(*args, **kwargs)

    module.func_graph_from_py_func = record
    try:
        yield names
    finally:
        module.func_graph_from_py_func = original
