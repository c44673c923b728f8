"""`.tflite` and `.onnx` files, through LiteRT and ONNX Runtime. Both run on the processor."""

import importlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from perfsuite.errors import PerfsuiteError
from perfsuite.readers.loaded_model import Loaded
from perfsuite.readers.model_inputs import Input

_ONNX_TYPES = {"float": "float32", "double": "float64"}


def _runtime(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise PerfsuiteError(f"it needs {module}; install perfsuite's `{extra}` extra") from None


def _quantised(array: Any, tensor: dict[str, Any]) -> Any:
    scale, zero = tensor["quantization"]
    if not scale:
        return array
    bounds = np.iinfo(tensor["dtype"])
    return np.clip(np.rint(array / scale + zero), bounds.min, bounds.max).astype(tensor["dtype"])


def _real(array: Any, tensor: dict[str, Any]) -> Any:
    scale, zero = tensor["quantization"]
    return (array.astype(np.float32) - zero) * np.float32(scale) if scale else array


def litert(path: Path) -> Loaded:
    """A quantised model takes and gives real values, so that it compares with its source."""
    runtime = _runtime("ai_edge_litert.interpreter", "litert")
    interpreter = runtime.Interpreter(str(path), num_threads=os.cpu_count())
    takes, gives = interpreter.get_input_details(), interpreter.get_output_details()
    allocated: list[Any] | None = None

    def call(arrays: list[Any]) -> Any:
        nonlocal allocated
        if (shapes := [one.shape for one in arrays]) != allocated:
            for tensor, shape in zip(takes, shapes, strict=True):
                interpreter.resize_tensor_input(tensor["index"], shape)
            interpreter.allocate_tensors()
            allocated = shapes
        for tensor, array in zip(takes, arrays, strict=True):
            interpreter.set_tensor(tensor["index"], _quantised(array, tensor))
        interpreter.invoke()
        return [_real(interpreter.get_tensor(one["index"]), one) for one in gives]

    inputs = [
        Input(
            one["name"],
            tuple(int(side) if side >= 0 else None for side in one["shape_signature"]),
            "float32"
            if one["quantization"][0]
            else np.dtype(one["dtype"]).name.replace("bytes", "string"),
        )
        for one in takes
    ]
    is_quantised = any(tensor["quantization"][0] for tensor in interpreter.get_tensor_details())
    return Loaded(inputs, None, {"litert": call}, is_quantised=is_quantised)


def onnx(path: Path) -> Loaded:
    runtime = _runtime("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    # Its threads would go on spinning after a call, and slow whatever is timed next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = runtime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    inputs = [
        Input(
            one.name,
            tuple(side if isinstance(side, int) and side > 0 else None for side in one.shape),
            _ONNX_TYPES.get(kind := one.type.removeprefix("tensor(").removesuffix(")"), kind),
            prefers_channels_first=True,
        )
        for one in session.get_inputs()
    ]

    def call(arrays: list[Any]) -> Any:
        return session.run(None, dict(zip((one.name for one in inputs), arrays, strict=True)))

    is_quantised = b"QuantizeLinear" in path.read_bytes()
    return Loaded(inputs, None, {"onnxruntime": call}, is_quantised=is_quantised)
