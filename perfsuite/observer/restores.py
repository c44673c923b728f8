"""Restores that make a pipeline yield other files than those that it was built on."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..observations import Fact
from . import datasets, iterator_state
from .watching import Context, Watcher, is_eager, private

_MAKES_PATHS = re.compile(r"StringJoin|.*RegexReplace|MatchingFiles.*|.*Dataset.*|Add|.*PyFunc.*")
MOST_LOOKED_AT = 200


def _is_file(name: bytes) -> bool:
    with suppress(OSError, ValueError):
        return len(name) < 1000 and Path(os.fsdecode(name)).is_file()
    return False


def _foreign(restored: Iterable[bytes], built: Collection[bytes]) -> str | None:
    """A file among the restored names that the pipeline was not built on."""
    if not any(map(_is_file, list(built)[:MOST_LOOKED_AT])):
        return None
    suffixes = {Path(os.fsdecode(name)).suffix for name in built}
    for name in [name for name in restored if name not in built][:MOST_LOOKED_AT]:
        text = os.fsdecode(name)
        looks_like_one = len(text) < 1000 and "/" in text and text.isprintable()
        if _is_file(name) or (looks_like_one and Path(text).suffix in suffixes - {""}):
            return text
    return None


def _built_on(dataset: Any) -> set[bytes]:
    """Nothing, if its stages make names of their own."""
    stages = datasets.every_stage(dataset)
    shuffles = [index for index, s in enumerate(stages) if datasets.name_of(s) == "Shuffle"]
    buffered = stages[: shuffles[-1]] if shuffles else stages
    if any(_MAKES_PATHS.fullmatch(node.op) for stage in buffered for node in datasets.nodes(stage)):
        return set()
    tensors = (tensor for stage in stages for tensor in getattr(stage, "_tensors", ()))
    arrays = (tensor.numpy() for tensor in tensors if tensor.dtype == "string")
    return {name for array in arrays for name in getattr(array, "flat", [array])}


class Restores(Watcher):
    topic = "restored checkpoints"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._facts: list[Fact] = []

    def attach_to_tensorflow(self) -> None:
        iterator = private("data.ops.iterator_ops").OwnedIterator
        self.context.wrap(iterator, "_restore_from_tensors", self._restore_iterator)
        self.context.wrap(private("training.saver").Saver, "restore", self._restore_variables)

    def _note(self, variant: str, subject: str, example: str | None) -> None:
        if example:
            line = self.context.line()
            self._facts.append(Fact("restored_input", subject, *line, 1, 0.0, variant, example))

    def _restore_iterator(self, original: Any, iterator: Any, tensors: Any, /) -> Any:
        with suppress(Exception):
            if is_eager() and (built := _built_on(iterator._dataset)):
                restored = iterator_state.strings(tensors["_STATE"]) or ()
                self._note("iterator", "the iterator", _foreign(restored, built))
        return original(iterator, tensors)

    def _restore_variables(self, original: Any, saver: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(saver, *args, **kwargs)
        with suppress(Exception):
            session, listed = args[0] if args else kwargs["sess"], saver._var_list
            for variable in listed.values() if isinstance(listed, dict) else listed:
                if getattr(variable, "dtype", None) is not None and "string" in variable.dtype.name:
                    restored, built = session.run([variable, variable.initial_value])
                    self._note("variable", variable.op.name, _foreign(restored.flat, {*built.flat}))
        return result

    def facts(self, *, tries_remedies: bool) -> Iterator[Fact]:
        yield from {(fact.path, fact.line): fact for fact in self._facts}.values()
