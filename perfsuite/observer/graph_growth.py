"""Nodes that are added to a v1 graph between the runs of its session."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

from ..observations import OFTEN, Fact
from . import trials
from .frames import Line
from .watching import Context, Watcher, private


@dataclass
class _Growth:
    runs: int = 0
    nodes: int = 0
    seconds: float = 0.0
    """Of building the nodes, and of the runs that followed."""
    steady: float | None = None
    """Seconds for such a run on a graph that has not grown."""


def _only_reads(fetches: Any) -> bool:
    waiting, seen = [getattr(leaf, "op", leaf) for leaf in trials.leaves(fetches)], set()
    while waiting:
        if (operation := waiting.pop()) not in seen:
            seen.add(operation)
            # A random op would lose the values that the program is yet to draw.
            has_state = operation.op_def.is_stateful and "Var" not in operation.type
            if has_state or trials.has_effects(operation.type) or "Assign" in operation.type:
                return False
            if operation.type.startswith(("Apply", "SparseApply", "Scatter", "CountUpTo")):
                return False
            waiting += [*(tensor.op for tensor in operation.inputs), *operation.control_inputs]
    return True


class GraphGrowth(Watcher):
    topic = "v1 graphs"

    def __init__(self, context: Context, *, tries_remedies: bool) -> None:
        super().__init__(context)
        self._tries_remedies = tries_remedies
        self._sites: dict[Line, _Growth] = {}
        self._added: tuple[Line, int, float] | None = None
        """Since the last run: the first line that added nodes, their number and their seconds."""

    def attach_to_tensorflow(self) -> None:
        graph = private("framework.ops").Graph
        for name in ("_create_op_internal", "_create_op_from_tf_operation"):
            self.context.wrap(graph, name, self._create)
        self.context.wrap(private("client.session").BaseSession, "run", self._run)

    def _create(self, original: Any, graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        if graph.building_function or not getattr(graph, "_perfsuite_has_run", False):
            return original(graph, *args, **kwargs)
        began, operation = perf_counter(), original(graph, *args, **kwargs)
        line, nodes, seconds = self._added or (self.context.line(), 0, 0.0)
        self._added = line, nodes + 1, seconds + perf_counter() - began
        return operation

    def _run(self, original: Any, session: Any, /, *args: Any, **kwargs: Any) -> Any:
        added, self._added, session.graph._perfsuite_has_run = self._added, None, True
        call = partial(original, session, *args, **kwargs)
        began, result = perf_counter(), call()
        self.context.model_calls += 1
        if added:
            site = self._sites.setdefault(added[0], _Growth())
            site.runs, site.nodes = site.runs + 1, site.nodes + added[1]
            site.seconds += added[2] + perf_counter() - began
            # The session may be closed when the program ends, so this cannot wait.
            if self._tries_remedies and site.runs == OFTEN:
                with suppress(Exception):
                    fetches = args[0] if args else kwargs["fetches"]
                    if _only_reads(fetches) and trials.are_equal(result, call()):
                        site.steady = trials.first_call(call)[1]
        return result

    def facts(self, *, tries_remedies: bool) -> Iterator[Fact]:
        for line, site in list(self._sites.items()):
            gain = None if site.steady is None else max(0.0, site.seconds - site.runs * site.steady)
            yield Fact(
                "graph_growth",
                "the graph",
                *line,
                site.runs,
                site.seconds,
                detail=str(round(site.nodes / site.runs)),
                gain=gain,
                is_measured=gain is not None,
            )
