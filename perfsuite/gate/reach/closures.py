"""A function's lambdas and nested functions, with the names that each can get at."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

Mentions = Callable[[Sequence[ast.AST]], frozenset[str]]

_NESTED = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(frozen=True)
class Closure:
    first: int
    last: int
    mentions: frozenset[str]
    """With what the enclosing function put into the variables that it uses."""


def _walk(node: ast.AST, stop: Callable[[ast.AST], bool]) -> Iterator[ast.AST]:
    """What lies below `node`, down to and including the nodes at which to `stop`."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not stop(child):
            yield from _walk(child, stop)


def _receivers(nodes: Sequence[ast.AST]) -> Iterator[str]:
    """The variables that a statement binds, stores into, or calls a method of."""
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.value, ast.Name):
            yield node.value.id
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name
        elif isinstance(name := getattr(node, "name", None), str):
            yield name


def _flows(function: ast.AST, mentions: Mentions) -> dict[str, set[str]]:
    """By variable, the names whose values it may hold."""
    flows: dict[str, set[str]] = {}
    statements = _walk(function, lambda node: isinstance(node, _NESTED | ast.ClassDef))
    for statement in (one for one in statements if isinstance(one, ast.stmt | ast.arguments)):
        nodes = [statement, *_walk(statement, lambda node: isinstance(node, ast.stmt))]
        if isinstance(statement, _NESTED | ast.ClassDef | ast.Match):
            nodes = list(ast.walk(statement))
        defaults = [node.arg for node in nodes if isinstance(node, ast.arg)]
        for name in defaults if isinstance(statement, ast.arguments) else _receivers(nodes):
            flows.setdefault(name, set()).update(mentions(nodes))
    return flows


def _expanded(names: frozenset[str], flows: dict[str, set[str]]) -> frozenset[str]:
    while (more := names.union(*(flows.get(name, ()) for name in names))) != names:
        names = more
    return names


def split(function: ast.AST, mentions: Mentions) -> tuple[frozenset[str], tuple[Closure, ...]]:
    """What the function can get at without its closures, and those."""
    outer = list(_walk(function, lambda node: isinstance(node, _NESTED)))
    nested = [node for node in outer if isinstance(node, _NESTED)]
    flows = _flows(function, mentions) if nested else {}
    # A decorator or a default runs where the closure is made.
    made_here = [
        inner
        for node in nested
        for part in (*getattr(node, "decorator_list", ()), node.args)
        for inner in ast.walk(part)
    ]
    closures = tuple(
        Closure(
            min(one.lineno for one in (node, *getattr(node, "decorator_list", ()))),
            node.end_lineno or node.lineno,
            _expanded(mentions(list(ast.walk(node))), flows),
        )
        for node in nested
    )
    return _expanded(mentions([*outer, *made_here]), flows), closures
