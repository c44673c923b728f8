"""A Python file as its functions and its other statements, without comments or positions."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

Definition = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Function:
    """With all that is nested in it."""

    path: str
    label: str
    """Its qualified name."""
    first: int
    last: int
    header: str
    body: str
    decorators: str = ""
    is_lazy: bool = False
    """Whether its work goes on after it has returned, as a generator's does."""


@dataclass
class Outline:
    whole: str
    """With the docstrings, which the other fields leave out."""
    functions: list[Function] = field(default_factory=list)
    statements: list[tuple[str, bool]] = field(default_factory=list)
    """In order, each with whether it only defines a function or a class, or imports."""
    imported: set[str] = field(default_factory=set)
    """Each name in its import statements, at any depth."""


def _dump(*nodes: ast.AST | None) -> str:
    return str([ast.dump(node) for node in nodes if node])


def _code(node: ast.AST) -> Iterator[ast.AST]:
    """Its children, without docstrings and `pass`."""
    for child in ast.iter_child_nodes(node):
        is_docstring = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
        if not (is_docstring or isinstance(child, ast.Pass)):
            yield child


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, Definition | ast.Lambda):
            yield child
            yield from _own_nodes(child)


def _is_lazy(node: Definition) -> bool:
    def is_iterator(value: ast.AST | None) -> bool:
        called = getattr(getattr(value, "func", None), "id", "")
        return isinstance(value, ast.GeneratorExp) or called in ("map", "filter", "zip")

    return isinstance(node, ast.AsyncFunctionDef) or any(
        isinstance(inner, ast.Yield | ast.YieldFrom)
        or (isinstance(inner, ast.Return) and is_iterator(inner.value))
        for inner in _own_nodes(node)
    )


def _add(outline: Outline, path: str, node: ast.AST, scope: str, *, defines: bool) -> None:
    if isinstance(node, Definition):
        header = _dump(node.args, node.returns, *node.decorator_list)
        body = _dump(*(child for child in _code(node) if isinstance(child, ast.stmt)))
        first = min(part.lineno for part in (node, *node.decorator_list))
        label, last = scope + node.name, node.end_lineno or first
        outline.functions.append(
            Function(
                path, label, first, last, header, body, _dump(*node.decorator_list), _is_lazy(node)
            )
        )
        outline.statements.append((f"def {label}", True))
    elif isinstance(node, ast.Import | ast.ImportFrom):
        source = getattr(node, "level", 0), getattr(node, "module", "")
        outline.statements += [(f"{scope}{source}{_dump(name)}", True) for name in node.names]
    elif isinstance(node, ast.ClassDef):
        outline.statements.append((f"class {scope}{node.name}", True))
        for child in _code(node):
            _add(outline, path, child, f"{scope}{node.name}.", defines=True)
    elif any(isinstance(inner, Definition) for inner in ast.walk(node)):
        for child in _code(node):
            _add(outline, path, child, scope, defines=defines)
    else:
        outline.statements.append((scope + _dump(node), defines))


def parse(path: str, source: bytes) -> Outline | None:
    try:
        outline = Outline(ast.dump(tree := ast.parse(source)))
        for node in ast.walk(tree):
            if isinstance(node, ast.alias | ast.ImportFrom):
                outline.imported.update(
                    (node.name if isinstance(node, ast.alias) else node.module or "").split(".")
                )
        for node in _code(tree):
            _add(outline, path, node, "", defines=False)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return outline
