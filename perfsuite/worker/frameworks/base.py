"""What the worker asks of a framework. Each default suits one that has no such feature."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ..protocol import Place

Note = Callable[[str, str], None]
"""Told the metric, `traces` or `graph_nodes`, and the name of what was traced or built."""


class Framework:
    module = ""
    """Its name in `sys.modules`."""

    def started(self) -> bool:
        """Whether its runtime is running. Asking must not start it."""
        return False

    def waiter(self) -> Callable[[], object] | None:
        """The function that waits for queued work, or None where no call can leave any."""
        return None

    def fork_hazard(self) -> str | None:
        """Why this process must not be forked. Threads and open GPUs are looked for anyway."""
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
