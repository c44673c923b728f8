"""What the worker asks of a framework. Each default suits one that has no such feature."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module, util
from typing import Any

from ...observations import Place

Note = Callable[[str, str], None]
"""Told the metric, `traces` or `graph_nodes`, and the name of what was traced or built."""


@contextmanager
def spying(owner: Any, name: str, spy: Callable[..., None]) -> Iterator[None]:
    original = getattr(owner, name, None)
    if original is None:
        yield
        return

    def spied(*args: Any, **kwargs: Any) -> Any:
        spy(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, spied)
    try:
        yield
    finally:
        setattr(owner, name, original)


class Framework:
    module = ""
    """Its name in `sys.modules`."""

    def import_if_installed(self) -> Any:
        is_there = self.module in sys.modules or util.find_spec(self.module)
        return import_module(self.module) if is_there else None

    def started(self) -> bool:
        """Whether its runtime is running. Asking must not start it."""
        return False

    def waiter(self) -> Callable[[], object] | None:
        """The function that waits for queued work, or None where no call can leave any."""
        return None

    def finds_gpu(self) -> bool:
        """The one method that may import the framework."""
        return False

    def gpus(self) -> list[str]:
        """The GPUs in use."""
        return []

    def rounds_to_half_precision(self) -> bool:
        return False

    def device_memory(self, figure: str, *, reset: bool = False) -> int:
        """The `current` or `peak` bytes on its GPUs. `reset` first sets the peak to the current."""
        return 0

    def allocations(self) -> int:
        """The allocations on its GPUs so far, where its peak can miss a brief one."""
        return 0

    def host_pool(self, figure: str, *, reset: bool = False) -> int:
        """The same for host memory in a pool of its own, which malloc's figures leave out."""
        return 0

    def noting_graph_work(self, note: Note) -> AbstractContextManager[object]:
        """Within the block, report each trace and each node added to a lasting graph."""
        return nullcontext()

    def known_graph_work(self) -> dict[str, Callable[[], object]]:
        """By metric, a call that `noting_graph_work` must notice, or else it counts nothing."""
        return {}

    def lazy(self, result: Any) -> str:
        """What `result` is, if it works only when it is consumed."""
        return ""

    def leaves(self, value: Any) -> list[Any] | None:
        """The arrays within a composite value of its own."""
        return None

    def profile_ops(self, run: Callable[[], object]) -> dict[str, Place]:
        return {}

    def describe(self) -> dict[str, Any]:
        """Its settings that decide speed. Those under `threads` join the others there."""
        return {}
