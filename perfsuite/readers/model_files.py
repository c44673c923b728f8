"""Loading a user's model from a local file, in Keras's safe mode unless told otherwise."""

import importlib
import math
import runpy
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from packaging.version import Version

from perfsuite.errors import PerfsuiteError
from perfsuite.readers.folders import opening
from perfsuite.readers.model_inputs import Input
from perfsuite.workloads import inference

_UNSAFE = "it holds Python code, such as a Lambda layer; if you trust the file, add --unsafe"


@dataclass(frozen=True)
class Loaded:
    inputs: Sequence[Input]
    parameters: int
    styles: dict[str, Callable[[list[Any]], Any]]
    """Simplest first. Each takes one array for each input."""
    keep: Any
    """A SavedModel's functions die with the object that loaded them."""


def briefly(error: BaseException) -> str:
    """Keras wraps its reason in pages of configuration."""
    while error.__context__ and "could not be deserialized" in str(error):
        error = error.__context__
    return " ".join(str(error).split())[:240] or type(error).__name__


def custom_objects(names: Sequence[str]) -> dict[str, Any]:
    """The classes and functions of each module or file."""
    found: dict[str, Any] = {}
    for name in names:
        is_file = name.lower().endswith(".py")
        sys.path.insert(0, str(Path(name).absolute().parent if is_file else Path.cwd()))
        try:
            found |= runpy.run_path(name) if is_file else vars(importlib.import_module(name))
        except Exception as error:
            raise PerfsuiteError(f"cannot import {name} ({briefly(error)}); correct it") from None
    return {name: one for name, one in found.items() if callable(one) and name[0] != "_"}


def _saved_model(folder: Path) -> Loaded:
    loaded = tf.saved_model.load(str(folder))
    if not (signatures := dict(loaded.signatures)):
        raise PerfsuiteError("it has no signature; export it again with `model.export`")
    function = signatures.get("serving_default") or signatures[min(signatures)]
    specs = function.structured_input_signature[1]

    def call(arrays: list[Any]) -> Any:
        return function(**dict(zip(specs, map(tf.convert_to_tensor, arrays), strict=True)))

    inputs = [
        Input(name, None if one.shape.rank is None else tuple(one.shape), one.dtype.name)
        for name, one in specs.items()
    ]
    # A TF1 model's reference variables are only in its graph.
    old = [op.outputs[0] for op in function.graph.get_operations() if op.type == "VariableV2"]
    weights = [one for one in (*function.variables, *old) if one.dtype.is_floating]
    styles = {"signature": call, "xla": tf.function(call, autograph=False, jit_compile=True)}
    return Loaded(inputs, sum(math.prod(one.shape) for one in weights), styles, loaded)


def _keras_inputs(model: Any) -> tuple[Any, list[Input]]:
    """The structure that the model is called with, and its leaves."""
    if tensors := getattr(model, "inputs", None):
        nested = tensors[0] if len(tensors) == 1 else tensors
        nested = model.input if isinstance(getattr(model, "input", None), dict) else nested
        leaves = tf.nest.flatten(nested)
        return nested, [Input(one.name, tuple(one.shape), str(one.dtype)) for one in leaves]
    shape: Any = (model.get_build_config() or {}).get("input_shape")
    is_plain = isinstance(shape, list | tuple) and all(isinstance(n, int | None) for n in shape)
    return 0, [Input("input", (None, *shape[1:]) if is_plain else None, "float32")]


def _keras_model(path: Path, custom: dict[str, Any], *, safe: bool) -> Loaded:
    suffixes = {b"PK\x03\x04": ".keras", b"\x89HDF": ".h5"}
    suffix = "" if path.is_dir() else suffixes.get(opening(str(path), 4))
    if suffix is None:
        raise PerfsuiteError("it is no .keras, .h5 or SavedModel; name a whole saved model")
    # Before 3.12, Keras ignores safe mode in .h5 files.
    if safe and suffix == ".h5" and Version(keras.__version__) < Version("3.12"):
        raise PerfsuiteError("this Keras has no safe mode for .h5; upgrade it, or add --unsafe")
    with tempfile.TemporaryDirectory() as folder:
        if suffix and path.suffix.replace(".hdf5", ".h5") != suffix:
            (link := Path(folder, f"model{suffix}")).symlink_to(path)
            path = link
        model = keras.saving.load_model(str(path), custom, compile=False, safe_mode=safe)
    nested, inputs = _keras_inputs(model)

    def style(name: str) -> Callable[[list[Any]], Any]:
        call = inference.caller(model, name)
        prepare = tf.convert_to_tensor if name == "call" else lambda array: array
        return lambda arrays: call(tf.nest.pack_sequence_as(nested, list(map(prepare, arrays))))

    names = ("predict_on_batch", "call", "function", "predict", "xla")
    parameters = sum(math.prod(one.shape) for one in model.weights)
    return Loaded(inputs, parameters, {name: style(name) for name in names}, model)


def _remedy(error: Exception) -> str:
    words = str(error)
    if "safe_mode" in words or "unsafe_deserialization" in words:
        return _UNSAFE
    if "Could not locate" in words or "Unknown layer" in words:
        return f"{briefly(error).partition('. ')[0]}; name the code that defines it with --import"
    return f"{briefly(error)}; check that it is a whole model, and not weights alone"


def load(given: str, custom: dict[str, Any], *, safe: bool) -> Loaded:
    if "://" in given or not Path(given).exists():
        raise PerfsuiteError(f"{given} is not on this machine; only local paths are loaded")
    path = Path(given).absolute()
    path = path.parent if path.name == "saved_model.pb" else path
    try:
        if path.is_dir() and not (path / "config.json").exists():
            return _saved_model(path)
        return _keras_model(path, custom, safe=safe)
    except Exception as error:
        why = error if isinstance(error, PerfsuiteError) else _remedy(error)
        raise PerfsuiteError(f"cannot load {given}: {why}") from None


def count_flops(model: Loaded, arrays: list[Any]) -> int | None:
    """By TensorFlow's profiler, for the whole batch. None where it cannot tell."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    call = model.styles.get("call") or model.styles["signature"]
    profiler = tf.compat.v1.profiler
    options = profiler.ProfileOptionBuilder.float_operation() | {"output": "none"}
    try:
        specs = [tf.TensorSpec.from_tensor(tf.convert_to_tensor(one)) for one in arrays]
        function = tf.function(call, autograph=False).get_concrete_function(specs)
        if "signature" in model.styles:
            # Freezing inlines the nested functions, which the profiler does not enter.
            function = convert_variables_to_constants_v2(function)
        return int(profiler.profile(function.graph, options=options).total_float_ops) or None
    except Exception:
        return None
