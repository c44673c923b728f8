"""All the watchers together, from attaching them to their facts."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from ..observations import Fact
from .eager import Eager
from .frames import NOWHERE
from .graph_growth import GraphGrowth
from .imports import ImportMeter
from .input_waits import InputWaits
from .keras_calls import KerasCalls
from .restores import Restores
from .retracing import Retracing
from .watching import Context, Watcher

_KERAS = ("keras", "tf_keras")


class Recording:
    def __init__(self, context: Context, *, tries_remedies: bool = False) -> None:
        self._context = context
        waits, functions = InputWaits(context), Retracing(context)
        functions.around_step = waits.around_step
        self._watchers: list[Watcher] = [
            Restores(context),
            waits,
            functions,
            GraphGrowth(context, tries_remedies=tries_remedies),
            KerasCalls(context),
            Eager(context),
        ]
        self.unobserved: list[str] = []

    def _each(self, library: str, step: Callable[[Watcher], Any]) -> None:
        """The watchers lean on private names, which a release may change."""
        for watcher in self._watchers:
            try:
                step(watcher)
            except Exception as error:
                self.unobserved.append(f"{watcher.topic} in this release of {library} ({error!r})")

    def _attach(self, module: Any) -> None:
        if module.__name__ == "tensorflow":
            self._each("TensorFlow", lambda watcher: watcher.attach_to_tensorflow())
        else:
            self._each("Keras", lambda watcher: watcher.attach_to_keras(module))

    def attach(self, meter: ImportMeter | None = None) -> None:
        """To the libraries that are loaded and, with a `meter`, to those that will be."""
        for name in ("tensorflow", *_KERAS):
            if module := sys.modules.get(name):
                self._attach(module)
            elif meter:
                meter.waiting.setdefault(name, []).append(self._attach)

    def facts(self, *, tries_remedies: bool = False) -> list[Fact]:
        """Nothing is watched from here on."""
        self._context.patches.close()
        found: list[Fact] = []
        self._each("its library", lambda w: found.extend(w.facts(tries_remedies=tries_remedies)))
        return [fact for fact in found if (fact.path, fact.line) != NOWHERE]
