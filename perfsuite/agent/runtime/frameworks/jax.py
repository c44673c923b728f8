"""JAX: its queued work, memory and compilations."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from .. import polling
from .base import Framework, Note

_LOWERED = "/jax/core/compile/jaxpr_to_mlir_module_duration"
"""It precedes each compilation, also one that a cache on disk then serves."""


def _jax() -> Any:
    return sys.modules["jax"]


class Jax(Framework):
    module = "jax"

    def __init__(self) -> None:
        self._notes: list[Note] = []
        self._listens = False
        self._polled, self._record = polling.Peak(lambda: self._statistic("bytes_in_use")), 0
        self._markers: list[Callable[[], Any]] = []

    def started(self) -> bool:
        return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", True))

    def _marker(self, device: Any) -> Callable[[], Any]:
        """A computation that a device runs after all that was queued before it, kept or not.

        Its array is empty, since an allocation would make an idle GPU seem used.
        """
        jax = _jax()
        value = jax.device_put(import_module("numpy").zeros(0, "int32"), device)
        compiled = jax.jit(lambda x: x + 1).lower(value).compile()
        return lambda: compiled(value)

    def waiter(self) -> Callable[[], object] | None:
        if not self.started():
            return None
        jax = _jax()
        if not self._markers:
            notes, self._notes = self._notes, []
            self._markers = [self._marker(device) for device in jax.local_devices()]
            self._notes = notes
        return lambda: [marker().block_until_ready() for marker in self._markers]

    def finds_gpu(self) -> bool:
        return bool((jax := self.import_if_installed()) and jax.default_backend() == "gpu")

    def _gpus(self) -> list[Any]:
        devices = _jax().local_devices() if self.started() else ()
        return [device for device in devices if device.platform == "gpu"]

    def gpus(self) -> list[str]:
        return list(map(str, self._gpus()))

    def rounds_to_half_precision(self) -> bool:
        """Matrix products use TF32 by default, from Ampere on."""
        return any(float(getattr(gpu, "compute_capability", 0)) >= 8 for gpu in self._gpus())

    def _statistic(self, key: str) -> int:
        return sum((gpu.memory_stats() or {}).get(key, 0) for gpu in self._gpus())

    def device_memory(self, figure: str, *, reset: bool = False) -> int:
        """JAX cannot reset its peak, so what is in use is polled. A new record is exact."""
        if reset and self._gpus():
            self._polled.reset()
            self._record = self._statistic("peak_bytes_in_use")
        if figure != "peak":
            return self._statistic("bytes_in_use")
        record = self._statistic("peak_bytes_in_use")
        return (
            self._polled.value() if self._polled.is_running and record == self._record else record
        )

    def allocations(self) -> int:
        return self._statistic("num_allocs")

    def _hear(self, event: str, seconds: float, **details: Any) -> None:
        for note in self._notes if event == _LOWERED else ():
            note("traces", str(details.get("fun_name", "a function")))

    @contextmanager
    def noting_graph_work(self, note: Note) -> Iterator[None]:
        if not self._listens:
            _jax().monitoring.register_event_duration_secs_listener(self._hear)
            self._listens = True
        self._notes.append(note)
        try:
            yield
        finally:
            self._notes.remove(note)

    def known_graph_work(self) -> dict[str, Callable[[], object]]:
        return {"traces": lambda: _jax().jit(lambda x: x + 1).lower(1)} if self.started() else {}

    def describe(self) -> dict[str, Any]:
        return {"gpus": [gpu.device_kind for gpu in gpus]} if (gpus := self._gpus()) else {}
