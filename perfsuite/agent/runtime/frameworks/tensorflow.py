"""TensorFlow: its devices, memory, traces and settings."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ...observations import Place
from . import tensorflow_ops
from .base import Framework, Note, spying


def _tf() -> Any:
    return sys.modules["tensorflow"]


def _private(name: str) -> Any:
    return sys.modules.get(f"tensorflow.python.{name}")


def too_old() -> str:
    """Releases before 2.12 have no `sync_devices`, and the observer does not know their insides."""
    version = str(getattr(sys.modules.get("tensorflow"), "__version__", ""))
    if not re.match(r"1\.|2\.(\d|1[01])\.", version):
        return ""
    return f"TensorFlow {version} is older than 2.12, which is the oldest supported; upgrade it"


class TensorFlow(Framework):
    module = "tensorflow"
    _has_used_a_gpu = False

    def started(self) -> bool:
        # Listing logical devices would start the runtime, and lock the user's thread settings.
        module = _private("eager.context")
        context = module.context_safe() if module else None
        return context is not None and getattr(context, "_initialized", True)

    def waiter(self) -> Callable[[], object] | None:
        # Outside eager mode sync_devices raises, and Session.run waits by itself.
        if not self.started() or not _tf().executing_eagerly():
            return None
        # The first op on a GPU takes a scratch buffer, so a wait would make an idle one seem used.
        self._has_used_a_gpu = self._has_used_a_gpu or self.device_memory("peak") > 0
        if self._has_used_a_gpu or not _tf().config.experimental.get_synchronous_execution():
            if why := too_old():
                raise RuntimeError(f"perfsuite cannot wait for the device: {why}")
            wait: Callable[[], object] = _tf().test.experimental.sync_devices
            return wait
        return None

    def finds_gpu(self) -> bool:
        return bool((tf := self.import_if_installed()) and tf.config.get_visible_devices("GPU"))

    def gpus(self) -> list[str]:
        if not self.started():
            return []
        return [device.name for device in _tf().config.list_logical_devices("GPU")]

    def rounds_to_half_precision(self) -> bool:
        """TF32 does, from Ampere on."""
        if not self.gpus():
            return False
        config = _tf().config
        return bool(config.experimental.tensor_float_32_execution_enabled()) and any(
            config.experimental.get_device_details(gpu).get("compute_capability", (0,))[0] >= 8
            for gpu in config.get_visible_devices("GPU")
        )

    def _memory(self, device: str, figure: str, reset: bool) -> int:
        if reset:
            _tf().config.experimental.reset_memory_stats(device)
        return int(_tf().config.experimental.get_memory_info(device)[figure])

    def device_memory(self, figure: str, *, reset: bool = False) -> int:
        return sum(self._memory(name, figure, reset) for name in self.gpus())

    def host_pool(self, figure: str, *, reset: bool = False) -> int:
        try:
            return self._memory("CPU:0", figure, reset) if self.started() else 0
        except ValueError:  # Only oneDNN has a pool. Otherwise the tensors come from malloc.
            return 0

    @contextmanager
    def noting_graph_work(self, note: Note) -> Iterator[None]:
        def traced(*args: Any, **kwargs: Any) -> None:
            note("traces", str(args[0] if args else kwargs.get("name")))

        def built(operation: Any, graph: Any, *args: Any, **kwargs: Any) -> None:
            # A traced function's nodes come and go with the trace.
            if not graph.building_function:
                note("graph_nodes", "")

        operation = getattr(_private("framework.ops"), "Operation", None)
        tracing = spying(_private("framework.func_graph"), "func_graph_from_py_func", traced)
        with tracing, spying(operation, "_init", built):
            yield

    def known_graph_work(self) -> dict[str, Callable[[], object]]:
        def trace() -> None:
            _tf().function(lambda: None, autograph=False).get_concrete_function()

        def build() -> None:
            with _tf().Graph().as_default():
                _tf().no_op()

        def load() -> None:
            definition = _tf().compat.v1.GraphDef(node=[{"name": "known", "op": "NoOp"}])
            with _tf().Graph().as_default():
                _tf().graph_util.import_graph_def(definition)

        return {"traces": trace, "graph_nodes": build, "graph_nodes.imported": load}

    def lazy(self, result: Any) -> str:
        is_dataset = any(kind.__name__ == "DatasetV2" for kind in type(result).__mro__)
        return "a tf.data.Dataset" if is_dataset else ""

    def leaves(self, value: Any) -> list[Any] | None:
        if type(value).__name__ in ("RaggedTensor", "SparseTensor"):
            return list(_tf().nest.flatten(value, expand_composites=True))
        return None

    def profile_ops(self, run: Callable[[], object]) -> dict[str, Place]:
        return tensorflow_ops.profile(_tf(), run) if self.started() else {}

    def describe(self) -> dict[str, Any]:
        config, port = _tf().config, _private("util._pywrap_util_port")
        flags = " ".join(os.environ.get(name, "") for name in ("TF_XLA_FLAGS", "XLA_FLAGS"))
        described = {
            "threads": {
                "intra_op": config.threading.get_intra_op_parallelism_threads(),
                "inter_op": config.threading.get_inter_op_parallelism_threads(),
            },
            "xla": {"auto_jit": bool(config.optimizer.get_jit()), "flags": flags.strip()},
            "tf32": self.rounds_to_half_precision(),
            "onednn": bool(port.IsMklEnabled()) if port else None,
        }
        if self.gpus():
            described["gpus"] = [
                config.experimental.get_device_details(gpu).get("device_name", gpu.name)
                for gpu in config.get_visible_devices("GPU")
            ]
        return described
