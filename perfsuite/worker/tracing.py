"""Counting TensorFlow's traces and graph nodes, process-wide."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@contextmanager
def _spying(owner: Any, name: str, spy: Callable[..., None]) -> Iterator[None]:
    original = getattr(owner, name, None)
    if original is None:
        yield
        return

    def spied(*args: Any, **kwargs: Any) -> Any:
        spy(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, spied)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _on_trace(note: Callable[[str], None]) -> Any:
    def spy(*args: Any, **kwargs: Any) -> None:
        note(str(args[0] if args else kwargs.get("name")))

    module = sys.modules.get("tensorflow.python.framework.func_graph")
    return _spying(module, "func_graph_from_py_func", spy)


@contextmanager
def recording_traces() -> Iterator[list[str]]:
    """Yield a list that gains the name of each function traced inside the block."""
    names: list[str] = []
    with _on_trace(names.append):
        yield names


@dataclass
class GraphWork:
    traces: int = 0
    nodes: int = 0
    """Added to v1 graphs. A traced function's nodes come and go with the trace."""


@contextmanager
def counting_graph_work(
    note: Callable[[str, str], None] = lambda metric, name: None,
) -> Iterator[GraphWork]:
    work = GraphWork()

    def traced(name: str) -> None:
        work.traces += 1
        note("traces", name)

    def built(graph: Any, *args: Any, **kwargs: Any) -> None:
        if not graph.building_function:
            work.nodes += 1
            note("graph_nodes", "")

    graphs = getattr(sys.modules.get("tensorflow.python.framework.ops"), "Graph", None)
    with _on_trace(traced), _spying(graphs, "_create_op_internal", built):
        yield work
