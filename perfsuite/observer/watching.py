"""What the watchers share: wrapping a framework's functions, and finding the user's line."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from ..observations import Fact
from .frames import Frames, Line


def private(name: str) -> Any:
    """One of TensorFlow's own modules."""
    return sys.modules[f"tensorflow.python.{name}"]


def tensorflow() -> Any:
    return sys.modules["tensorflow"]


def is_eager() -> bool:
    return bool(private("eager.context").executing_eagerly())


def unwrapped(function: Any) -> Any:
    for _ in range(20):
        function = getattr(function, "__wrapped__", None) or function
    return function


class Context:
    def __init__(self, frames: Frames) -> None:
        self.frames = frames
        self.patches = ExitStack()
        self.model_calls = 0
        """Of models and graph functions, so far."""
        self.keras_call: tuple[str, Any] | None = None
        """The method of a Keras model that is running, and the input that it was given."""
        self.activities: dict[str, float] = {}

    def line(self) -> Line:
        return self.frames.line(sys._getframe(1))

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """`around` is given the original and then its arguments.

        The wrapper takes the original's module, so that AutoGraph leaves it alone too.
        """
        original, is_own = getattr(owner, name), name in vars(owner)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return around(original, *args, **kwargs)

        setattr(owner, name, wrapper)
        if is_own:
            self.patches.callback(setattr, owner, name, original)
        else:
            self.patches.callback(delattr, owner, name)


class Watcher:
    topic = ""
    """What goes unseen if it cannot attach."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def attach_to_tensorflow(self) -> None:
        """Called once TensorFlow has been imported."""

    def attach_to_keras(self, keras: Any) -> None:
        """Called for Keras, and for tf_keras."""

    def facts(self, *, tries_remedies: bool) -> Iterable[Fact]:
        return ()
