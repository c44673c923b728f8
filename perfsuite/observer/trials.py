"""Trying a remedy on the program's own objects, without changing its weights or its files."""

from __future__ import annotations

import gc
import io
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import perf_counter
from typing import Any

from .watching import private

TOLERANCE = 1e-4
SECONDS = 0.2
"""For timing one way."""
_ONLY_READS = re.compile(
    r"ReadVariableOp|ResourceGather.*|VarHandleOp|VariableV2|VarIsInitializedOp|DisableCopyOnRead"
    r"|StatefulPartitionedCall|If|While|Case|Assert|CheckNumerics.*|ReadFile|.*HashTable.*"
    r"|LookupTable(Find|Size).*|TensorArray.*|.*(Random|TruncatedNormal|SampleDistorted).*"
    r"|(?!Cache|Snapshot|Save|DataService|Generator).*Dataset(V\d)?|Dummy.*"
)
"""Of the ops that have state, those that change nothing that lasts."""
_CHANGES = re.compile(
    r"os\.(remove|rename|rmdir|mkdir|truncate|link|symlink|system|exec|fork|posix_spawn)"
    r"|shutil\..*|subprocess\.Popen|socket\.connect|sqlite3\.connect"
)


def nodes(graph: Any) -> list[Any]:
    """With those of the functions that it calls."""
    definition = graph.as_graph_def()
    return [*definition.node, *(n for f in definition.library.function for n in f.node_def)]


def has_effects(op: str) -> bool:
    known = private("framework.op_def_registry").get(op)
    is_stateful = known is not None and known.is_stateful
    return "PyFunc" in op or (is_stateful and not _ONLY_READS.fullmatch(op))


def is_harmless(concrete_function: Any) -> bool:
    return not any(has_effects(node.op) for node in nodes(concrete_function.graph))


def leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, (list, tuple)):
        return [leaf for part in value for leaf in leaves(part)]
    return [value]


def are_equal(first: Any, second: Any) -> bool:
    """Floats may differ by rounding."""
    numpy = sys.modules["numpy"]
    old, new = ([numpy.asarray(leaf) for leaf in leaves(value)] for value in (first, second))
    for before, after in zip(old, new):
        if before.shape != after.shape:
            return False
        if before.dtype.kind == "f" and before.size:
            slack = TOLERANCE * float(numpy.abs(numpy.nan_to_num(before)).mean())
            if not numpy.allclose(after, before, TOLERANCE, slack, equal_nan=True):
                return False
        elif not numpy.array_equal(before, after):
            return False
    return len(old) == len(new)


def first_call(call: Callable[[], Any]) -> tuple[Any, float]:
    """Its result, on the host, and its seconds."""
    began, result = perf_counter(), call()
    for leaf in leaves(result):
        getattr(leaf, "numpy", int)()
    return result, perf_counter() - began


def seconds_per_call(call: Callable[[], Any]) -> float:
    times = [first_call(call)[1]]
    while len(times) < 3 or (sum(times) < SECONDS and len(times) < 50):
        times.append(first_call(call)[1])
    # Importing `statistics` would decide which `fractions` a project with its own gets.
    return sorted(times)[len(times) // 2]


def _silence(stack: ExitStack) -> None:
    """Whatever is written to a file that is open already goes nowhere."""
    kinds = (io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper, io.FileIO)
    files = [found for found in gc.get_objects() if type(found) in kinds]
    descriptors = {1, 2}

    def flush() -> None:
        for file in files:
            with suppress(OSError, ValueError):
                file.flush()
                descriptors.update([file.fileno()] * file.writable())

    flush()
    nowhere = os.open(os.devnull, os.O_WRONLY)
    stack.callback(os.close, nowhere)
    for descriptor in sorted(descriptors):
        with suppress(OSError):
            stack.callback(os.close, kept := os.dup(descriptor))
            os.dup2(nowhere, descriptor)
            stack.callback(os.dup2, kept, descriptor)
    stack.callback(flush)


@contextmanager
def contained(scratch: str) -> Iterator[None]:
    """Tracing runs the user's Python again. Within this block, that can write only to `scratch`."""
    is_active = [True]

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if not is_active:
            return
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        is_ours = arguments and (isinstance(arguments[0], int) or scratch in str(arguments[0]))
        if (writes or _CHANGES.fullmatch(event)) and not is_ours:
            raise PermissionError("perfsuite is trying a remedy, which may change no file")

    with ExitStack() as stack:
        _silence(stack)
        stack.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
        tempfile.tempdir = scratch
        stack.callback(is_active.clear)
        sys.addaudithook(audit)
        yield
