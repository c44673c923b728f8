"""A Python file as its functions and its other statements, without comments or positions."""

import ast
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from perfsuite.gate.reach import closures
from perfsuite.gate.reach.closures import Closure

Function = ast.FunctionDef | ast.AsyncFunctionDef

_MUTATORS = (
    *("add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popleft"),
    *("put", "remove", "reverse", "setdefault", "sort", "update"),
)
_BY_COMPUTED_NAME = frozenset(
    (
        "getattr",
        "hasattr",
        "globals",
        "vars",
        "eval",
        "exec",
        "import_module",
        "__import__",
        "methodcaller",
    )
)
_STATELESS_DECORATORS = (
    "staticmethod",
    "classmethod",
    "property",
    "setter",
    "contextmanager",
    "abstractmethod",
    "overload",
    "override",
)


@dataclass(frozen=True, eq=False)
class Definition:
    """A function with all that is nested in it, or one statement of a module or class."""

    kind: Literal["function", "method", "statement", "import"]
    path: str
    label: str
    """A function's qualified name."""
    text: str
    first: int = 0
    last: int = 0
    names: frozenset[str] = frozenset()
    """Those by which other code can get at it."""
    mentions: frozenset[str] = frozenset()
    strings: frozenset[str] = frozenset()
    global_writes: frozenset[str] = frozenset()
    object_writes: frozenset[str] = frozenset()
    """Attributes and containers that it changes through `self` or another argument."""
    attributes: frozenset[str] = frozenset()
    """Those of its mentions that follow a dot."""
    assigns: frozenset[str] = frozenset()
    """The attributes and globals that it gives a value."""
    calls: bool = False
    dispatches: bool = False
    """It looks something up by a name that it computes."""
    keeps_state: bool = False
    """A function whose decorator may cache or compile it."""
    is_harmless: bool = False
    """A statement that only binds a name."""
    closures: tuple[Closure, ...] = ()
    outer_mentions: frozenset[str] = frozenset()
    """What a function can get at while none of its closures runs."""

    @property
    def is_function(self) -> bool:
        return self.kind in ("function", "method")

    @property
    def computes_names(self) -> bool:
        return not _BY_COMPUTED_NAME.isdisjoint(self.mentions)


def _walk(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    return [inner for node in nodes for inner in ast.walk(node)]


def _dotted(node: ast.AST) -> list[str]:
    """`a.b[0].c()` gives a, b, c. An expression that begins with no name gives an empty root."""
    if isinstance(node, ast.Attribute):
        return [*_dotted(node.value), node.attr]
    if isinstance(node, ast.Subscript):
        return _dotted(node.value)
    if isinstance(node, ast.Call):
        return _dotted(node.func)
    return [node.id if isinstance(node, ast.Name) else ""]


def _strings(nodes: Sequence[ast.AST]) -> frozenset[str]:
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return frozenset(value for value in values if isinstance(value, str) and len(value) < 300)


def _mentions(nodes: Sequence[ast.AST]) -> frozenset[str]:
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    names |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names |= {node.name for node in nodes if isinstance(node, ast.alias)}
    by_name = not _BY_COMPUTED_NAME.isdisjoint(names)
    return frozenset(names | {text for text in _strings(nodes) if by_name and text.isidentifier()})


def _attributes(nodes: Sequence[ast.AST], context: type = ast.expr_context) -> frozenset[str]:
    return frozenset(
        n.attr for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, context)
    )


def _has_call(nodes: Sequence[ast.AST], *, besides: str = "") -> bool:
    return any(isinstance(n, ast.Call) and (not besides or _dotted(n)[0] != besides) for n in nodes)


def _changed_objects(nodes: Sequence[ast.AST]) -> Iterator[list[str]]:
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield _dotted(node)
        elif (
            isinstance(node, ast.Call)
            and len(parts := _dotted(node)) > 1
            and parts[-1] in _MUTATORS
        ):
            yield parts[:-1]


def _writes(function: Function, nodes: Sequence[ast.AST]) -> tuple[frozenset[str], frozenset[str]]:
    declared = {
        name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names
    }
    arguments = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local = {
        n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    } - declared
    changed = [parts for parts in _changed_objects(nodes) if parts[0]]
    shared = {parts[-1] for parts in changed if parts[0] not in local | arguments}
    passed = {
        parts[-1] for parts in changed if parts[0] in arguments and function.name != "__init__"
    }
    return frozenset(declared | shared), frozenset(passed - {"self"})


def _is_dispatch(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or (name := _dotted(node)[-1]) not in _BY_COMPUTED_NAME:
        return False
    is_literal = name == "getattr" and any(isinstance(one, ast.Constant) for one in node.args[1:2])
    return name != "hasattr" and not is_literal


def _is_mark(decorator: ast.AST) -> bool:
    return "mark" in _dotted(decorator)[:2]


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


class _Outliner:
    def __init__(self, path: str) -> None:
        self._path = path
        self.definitions: list[Definition] = []

    def _statement(
        self,
        node: ast.stmt,
        text: str,
        parts: Iterable[ast.AST],
        names: Iterable[str],
        *,
        harmless: bool,
    ) -> None:
        nodes = _walk(parts)
        self.definitions.append(
            Definition(
                "statement",
                self._path,
                "",
                text,
                node.lineno,
                node.end_lineno or node.lineno,
                frozenset(names),
                _mentions(nodes),
                _strings(nodes),
                attributes=_attributes(nodes),
                calls=_has_call(nodes),
                is_harmless=harmless,
            )
        )

    def _function(self, node: Function, scope: str, owner: ast.ClassDef | None) -> None:
        label = scope + node.name
        decorators = [one for one in node.decorator_list if not _is_mark(one)]
        kinds = {_dotted(one)[-1] for one in decorators}.difference(_STATELESS_DECORATORS)
        defaults = _walk(filter(None, [*node.args.defaults, *node.args.kw_defaults]))
        # Decorators, and defaults that call something, run when the module is imported.
        if kinds or _has_call(defaults):
            text = f"def {label} {[ast.dump(one) for one in (*decorators, *defaults)]}"
            self._statement(node, text, (), (), harmless=kinds == {"fixture"})
        nodes = _walk([*decorators, node.args, *node.body])
        # Python, or the base class's own code, calls these without naming them in the project.
        by_class = [owner.name] if owner and (owner.bases or node.name.startswith("__")) else []
        outer_mentions, nested = closures.split(node, _mentions)
        self.definitions.append(
            Definition(
                "method" if owner else "function",
                self._path,
                label,
                ast.dump(node),
                min(one.lineno for one in (node, *node.decorator_list)),
                node.end_lineno or node.lineno,
                frozenset([node.name, *by_class]),
                _mentions(nodes),
                _strings(nodes),
                *_writes(node, nodes),
                attributes=_attributes(nodes),
                assigns=_attributes(nodes, ast.Store).union(
                    *(n.names for n in nodes if isinstance(n, ast.Global | ast.Nonlocal))
                ),
                dispatches=any(map(_is_dispatch, nodes)),
                keeps_state=bool(kinds - {"fixture"}),
                closures=nested,
                outer_mentions=outer_mentions,
            )
        )

    def _import(self, node: ast.Import | ast.ImportFrom, scope: str) -> None:
        package = (
            "." * node.level + (node.module or "") + ":" if isinstance(node, ast.ImportFrom) else ""
        )
        for alias in node.names:
            source = package + alias.name
            top = source.partition(":")[0].partition(".")[0]
            self.definitions.append(
                Definition(
                    "import",
                    self._path,
                    source,
                    f"{scope}import {source} as {alias.asname}",
                    names=frozenset([alias.asname or alias.name.partition(".")[0]]),
                    mentions=frozenset(alias.name.split(".")),
                    is_harmless=top in sys.stdlib_module_names
                    and top != "__future__"
                    and alias.name != "*",
                )
            )

    def _class(self, node: ast.ClassDef, scope: str) -> None:
        header = [*(one for one in node.decorator_list), *node.bases, *node.keywords]
        text = f"class {scope}{node.name} {[ast.dump(one) for one in header]}"
        self._statement(node, text, header, [node.name], harmless=all(map(_is_mark, header)))
        self.add(node.body, f"{scope}{node.name}.", node)

    def _block(self, node: ast.stmt, scope: str, owner: ast.ClassDef | None) -> None:
        """An `if`, `try` or the like that holds functions."""
        for field, value in ast.iter_fields(node):
            parts = value if isinstance(value, list) else [value]
            if parts and isinstance(parts[0], ast.stmt | ast.excepthandler | ast.match_case):
                self.add(parts, f"{scope}{type(node).__name__}-{field}.", owner)
            elif nodes := [part for part in parts if isinstance(part, ast.AST)]:
                at = node if hasattr(node, "lineno") else ast.Pass(lineno=0, end_lineno=0)
                self._statement(
                    at, scope + str(list(map(ast.dump, nodes))), nodes, (), harmless=False
                )

    def add(
        self, body: Sequence[ast.stmt], scope: str = "", owner: ast.ClassDef | None = None
    ) -> None:
        for node in body:
            nodes = _walk([node])
            if isinstance(node, Function):
                self._function(node, scope, owner)
            elif isinstance(node, ast.ClassDef):
                self._class(node, scope)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self._import(node, scope)
            elif any(
                isinstance(inner, ast.match_case | Function | ast.Import | ast.ImportFrom)
                for inner in nodes
            ):
                self._block(node, scope, owner)
            elif not isinstance(node, ast.Pass):
                names = {
                    n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
                }
                changed = [parts[-1] for parts in _changed_objects(nodes)]
                binds = isinstance(node, ast.Assign | ast.AnnAssign) and not changed and not scope
                harmless = binds and not _has_call(nodes, besides="pytest")
                every_name = [*names, *changed, *([owner.name] if owner else [])]
                self._statement(node, scope + ast.dump(node), [node], every_name, harmless=harmless)


@dataclass(frozen=True)
class Outline:
    definitions: Sequence[Definition] = ()
    imported: frozenset[str] = frozenset()
    """The names and modules that it imports anywhere."""
    docstrings: Sequence[str] = ()
    is_readable: bool = True

    def at(self, line: int) -> Definition | None:
        """The function that holds `line`, or else the innermost statement."""
        holders = [one for one in self.definitions if one.first <= line <= one.last]
        return max(holders, key=lambda one: (one.is_function, one.first), default=None)


def parse(path: str, source: bytes) -> Outline:
    try:
        tree = ast.parse(source)
        nodes, docstrings = _walk([tree]), []
        for node in nodes:
            if isinstance(node, ast.Module | ast.ClassDef | Function):
                docstrings += [ast.dump(one) for one in node.body if _is_docstring(one)]
                node.body = [one for one in node.body if not _is_docstring(one)]
        outliner = _Outliner(path)
        outliner.add(tree.body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Outline(is_readable=False)
    imported = {part for n in nodes if isinstance(n, ast.alias) for part in n.name.split(".")}
    return Outline(outliner.definitions, frozenset(imported), sorted(docstrings))
