"""Which of a project's definitions name which. It goes by names, and so finds too many."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import PurePosixPath

from perfsuite.gate.reach.outline import Definition, Outline


class References:
    def __init__(self, outlines: Mapping[str, Outline]) -> None:
        self.outlines = outlines
        self.definitions = [one for outline in outlines.values() for one in outline.definitions]
        self._mentioning: dict[str, list[Definition]] = defaultdict(list)
        for definition in self.definitions:
            for name in definition.mentions:
                self._mentioning[name].append(definition)
        variables = (one.names for one in self.definitions if one.kind == "statement")
        self.variables = {"environ"}.union(*variables, *(one.assigns for one in self.definitions))
        """Names that hold a value. `np.sort(x)` looks like a change to `np`, which is not one."""

    def mentioning(self, name: str) -> list[Definition]:
        return self._mentioning.get(name, [])

    def can_see(self, user: Definition, target: Definition, name: str) -> bool:
        """A method can be called on any object. Other names have to be imported."""
        if user.computes_names and name in user.strings:
            return True
        if target.kind == "method" and target.label.endswith(f".{name}"):
            return name in user.attributes or (
                user.path == target.path and user.kind == "statement"
            )
        if user.path == target.path:
            return True
        if target.kind == "import" and not (user.kind == "import" or name in user.attributes):
            return False
        parts = PurePosixPath(target.path).with_suffix("").parts
        return not self.outlines[user.path].imported.isdisjoint((name, "*", *parts))

    def users(self, target: Definition) -> Iterator[Definition]:
        for name in target.names:
            yield from (user for user in self.mentioning(name) if self.can_see(user, target, name))

    def leading_to(
        self,
        targets: Iterable[Definition],
        through: Callable[[Definition], bool] = lambda definition: True,
    ) -> dict[Definition, Definition]:
        """Each definition from which a chain of names leads to a target, with that target."""
        origins = {target: target for target in targets}
        waiting = list(origins)
        while waiting:
            target = waiting.pop()
            for user in self.users(target):
                if user not in origins:
                    origins[user] = origins[target]
                    waiting += [user] if through(user) else []
        return origins
