"""From what each test ran and read, in pytest's order, to whether the change reaches it."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from perfsuite.checkout import native_code
from perfsuite.gate.reach.change import Change
from perfsuite.gate.reach.outline import Definition
from perfsuite.gate.reach.shared_state import SharedState
from perfsuite.worker.protocol import Trace

MAX_REASONS = 5
_PROCESS_STARTERS = (
    "subprocess",
    "multiprocessing",
    "Popen",
    "check_output",
    "check_call",
    "system",
    "popen",
    "fork",
    "Pool",
    "ProcessPoolExecutor",
)
_SCOPES = frozenset(("class", "module", "package", "session"))


@dataclass(frozen=True)
class Reach:
    reasons: tuple[str, ...] = ()
    """What reached the test. There are none if nothing did."""
    needs: tuple[str, ...] = ()
    """Earlier tests through which it did, or which set up state that it reads."""
    by_name: bool = False
    """Whether it is reached, or names lead from it to the change although it ran none of it."""
    ran: tuple[Definition, ...] = ()
    """The changed functions that it ran, if nothing else reached it."""


def _place(definition: Definition) -> str:
    return f"{definition.path}:{definition.label}"


def _starts_processes(definition: Definition) -> bool:
    return not definition.mentions.isdisjoint(_PROCESS_STARTERS)


class Tracker:
    def __init__(
        self, change: Change, on_opened: Callable[[Collection[str]], None] = lambda paths: None
    ) -> None:
        self._change, self._on_opened = change, on_opened
        self.everything = change.everything
        """Why every test from now on is reached, if it is."""
        self._loaded: set[str] = set()
        self._writers: dict[str, dict[str, None]] = {}
        """By name or file, the first and the latest reached test that may have changed it."""
        self._shared = SharedState()
        self._leading: dict[str, list[Definition]] = {}
        for one in change.leading:
            for name in one.names:
                self._leading.setdefault(name, []).append(one)
        self._at = functools.cache(self._definition_at)
        self._outlives_tests = functools.cache(self._has_lasting_objects)

    def has_changed(self, path: str, line: int) -> bool:
        """Whether the line is in a function that really differs, or in no function."""
        found = self._at(path, line)
        return not (found and found.is_function) or found in self._change.functions

    def reach_everything(self, reason: str) -> None:
        self.everything = self.everything or reason

    def _definition_at(self, path: str, line: int) -> Definition | None:
        module = self._change.references.outlines.get(path)
        return module.at(line) if module and line else None

    def _definitions(self, keys: Iterable[tuple[str, int]]) -> list[Definition]:
        return list(dict.fromkeys(filter(None, (self._at(*key) for key in keys))))

    def _load(self, paths: Collection[str]) -> None:
        change = self._change
        if self._loaded.issuperset(paths):
            return
        self._loaded.update(paths)
        if self.everything:
            return
        modules = (change.before.get(p) or change.references.outlines.get(p) for p in self._loaded)
        known = {d.label for m in modules if m for d in m.definitions if d.kind == "import"}
        for path in sorted(paths):
            if path in change.modules:
                self.everything = f"code at the top level of {path} changed"
            elif path in change.files and path not in change.references.outlines:
                self.everything = f"the tests import {path}"
            elif new := [
                one for one in change.new_imports.get(path, ()) if not self._is_known(one, known)
            ]:
                self.everything = f"{path} now imports {new[0].replace(':', '.')}"

    def _is_known(self, source: str, known: Collection[str]) -> bool:
        """Whether importing `module` or `module:name` runs nothing that did not run before."""
        module, _, name = source.partition(":")
        outlines = self._change.references.outlines
        is_module = any(f"/{p}".endswith((f"/{name}.py", f"/{name}/__init__.py")) for p in outlines)
        same_module = any(one.partition(":")[0] == module for one in known)
        return source in known or (same_module and not is_module)

    def _direct(self, trace: Trace, ran: Collection[Definition]) -> Iterator[str]:
        change = self._change
        self._on_opened(trace.opened)
        yield from (f"it runs {_place(one)}" for one in ran if one in change.functions)
        for one in ran:
            if name := change.dependents.get(one):
                yield f"{_place(one)} names {name}, which differs between the sides"
        for path in trace.opened:
            if path in self._writers:
                yield f"it reads {path}, which {next(iter(self._writers[path]))} wrote"
            elif path not in change.files:
                yield f"it lists {path}, which has gained or lost a file"
            elif path not in self._loaded:
                yield f"it reads {path}"

    def _named_by_parameters(self, trace: Trace) -> Iterator[Definition]:
        yield from (one for name in trace.parameters for one in self._leading.get(name, ()))

    def _maybe_compiled(self, trace: Trace, ran: Collection[Definition]) -> Iterator[Definition]:
        """Definitions that lead to the change, and that the test named without running them.

        A closure that the test made, and that neither ran nor was inspected, was not compiled.
        """
        change, lasting = self._change, self._definitions(trace.lasting)
        yield from self._named_by_parameters(trace)
        for user in (one for one in ran if one in change.leading):
            if user in lasting or user.keeps_state or not user.is_function:
                yield user
            lines = [line for path, line in trace.functions if path == user.path]
            closures = (c for c in user.closures if any(c.first <= n <= c.last for n in lines))
            for name in user.outer_mentions.union(*(one.mentions for one in closures)):
                for target in self._leading.get(name, ()):
                    if target not in ran and change.references.can_see(user, target, name):
                        yield target

    def _in_doubt(
        self, trace: Trace, ran: Collection[Definition], leads_to: Definition | None
    ) -> Iterator[str]:
        change = self._change
        if trace.child_processes and (change.edits_python or change.added_or_removed):
            yield "it has child processes, which are not watched"
        if trace.incomplete and change.edits_python:
            yield trace.incomplete
        if leads_to and trace.native_threads:
            yield f"it may run {_place(leads_to)} in a native thread"
        elif trace.compiler and (named := next(self._maybe_compiled(trace, ran), None)):
            yield f"it may run {_place(change.leading[named])} in compiled code"
        if trace.too_few_calls:
            yield "its calls are too few to rule out a rare branch into the change"

    def add_imports(self, trace: Trace | None, loaded: Collection[str]) -> None:
        """What runs or is read while the tests are imported and collected can affect them all."""
        self._load(loaded)
        trace = trace or Trace(incomplete="the tests could not be imported")
        for reason in self._direct(trace, self._definitions(trace.functions)):
            self.reach_everything(f"while the tests are imported, {reason}")
        if trace.incomplete:
            self.reach_everything(trace.incomplete)
        if (
            trace.child_processes
            and self._change.edits_python
            and any(map(_starts_processes, self._at_import(trace)))
        ):
            self.reach_everything("importing the tests starts a process")

    def _at_import(self, trace: Trace) -> list[Definition]:
        """Libraries start helpers as they are imported, so only the project's own code counts."""
        outlines = self._change.references.outlines
        modules = (outlines[path] for path in self._loaded if path in outlines)
        statements = [one for module in modules for one in module.definitions if one.calls]
        return [*statements, *self._definitions(trace.functions)]

    def _has_lasting_objects(self, method_label: str) -> bool:
        """Whether a module or a fixture makes objects of the method's class."""
        users = self._change.references.mentioning(
            method_label.rpartition(".")[0].rpartition(".")[2]
        )
        return any(
            one.calls or ("fixture" in one.mentions and not _SCOPES.isdisjoint(one.strings))
            for one in users
        )

    def _lasting_writes(self, ran: Collection[Definition]) -> set[str]:
        """The globals, and the attributes of objects that outlive a test, which these change."""
        names = {name for one in ran for name in one.global_writes}
        lasting = (one for one in ran if one.object_writes and self._outlives_tests(one.label))
        return (names & self._change.references.variables).union(
            *(one.object_writes for one in lasting)
        )

    def _state(self, trace: Trace, ran: Collection[Definition], writes: set[str]) -> set[str]:
        """The names under which a reached test may have left something for later ones."""
        change, references = self._change, self._change.references
        through_files = trace.opened or trace.child_processes
        involved = (
            set(ran)
            if through_files
            else {*self._definitions(trace.callers), *(d for d in ran if d in change.leading)}
        )
        names = writes.union(*(d.object_writes for d in ran if d in involved))
        for one in involved:
            names |= one.names if one.keeps_state else set()
            # As in `compiled = tf.function(f)`.
            names |= {name for user in references.users(one) if user.calls for name in user.names}
        for path, line in trace.functions:
            if not line and (module := references.outlines.get(path)):
                names |= {name for one in module.definitions if one.calls for name in one.names}
        holders = [
            user
            for name in names
            for user in references.mentioning(name)
            if user.kind == "statement"
        ]
        tables = references.leading_to(holders, lambda one: not one.is_function)
        return names | {name for one in tables if not one.is_function for name in one.names}

    def add_test(self, test: str, trace: Trace | None) -> Reach:
        if trace is None:
            self.reach_everything(f"{test} ended before it had been watched")
            return Reach((self.everything,), by_name=True)
        self._load([path for path, line in trace.functions if not line])
        # A library is opened once, and then serves every later test.
        for path in filter(native_code.is_library, trace.opened):
            self.reach_everything(f"the tests load {path}")
        ran, leading = self._definitions(trace.functions), self._change.leading
        named = (*ran, *self._named_by_parameters(trace))
        leads_to = next((leading[one] for one in named if one in leading), None)
        direct = list(self._direct(trace, ran))
        reasons = [*direct, *filter(None, [self.everything])]
        used = set(trace.parameters).union(*(one.mentions for one in ran))
        # A benchmark's own clock is no input to it.
        used = used.difference(*(one.mentions for one in self._definitions(trace.timer)))
        inherited = sorted(used & self._writers.keys())
        if not reasons:
            reasons += [
                f"it uses `{n}`, which {next(iter(self._writers[n]))} may have changed"
                for n in inherited
            ]
            reasons += self._in_doubt(trace, ran, leads_to)
        needs = {
            one: None for key in (*inherited, *trace.opened) for one in self._writers.get(key, ())
        }
        writes = self._lasting_writes(ran)
        needs |= dict.fromkeys(self._shared.setters(used, writes) if reasons else ())
        self._shared.add(test, writes)
        # A test that is only in doubt passes on no state, or one helper's counter would reach all.
        left = self._state(trace, ran, writes) if direct or inherited else set()
        for key in (
            *(left if direct else left.difference(inherited)),
            *(trace.written if reasons else ()),
        ):
            self._writers[key] = dict.fromkeys([*list(self._writers.get(key, ()))[:1], test])
        if "*" in trace.written:
            self.reach_everything(f"{test} wrote more files than can be followed")
        by_name = leads_to or reasons or any(one in self._change.leading_to_data for one in ran)
        changed = tuple(one for one in ran if one in self._change.functions)
        only_those = changed if len(changed) == len(reasons) else ()
        return Reach(tuple(reasons[:MAX_REASONS]), tuple(needs), bool(by_name), only_those)
