"""What a model's layers are, and the counts of one call that need no clock."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import is_dataclass, replace
from time import perf_counter
from typing import Any

from ..observations import Layer
from ..runtime import device
from . import values

_UNSETTLED = ("name", "seed", "built", "trainable", "supports_masking", "autocast", "batch_shape")


def inner(model: Any) -> list[Any]:
    return list(model._flatten_layers(include_self=False))


def _is_from_keras(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).partition(".")[0] in ("keras", "tf_keras")


def is_own_callable(value: Any) -> bool:
    return callable(value) and not _is_from_keras(value)


def has_own_code(layer: Any) -> bool:
    """Whether it runs code that is not Keras's, whose change its settings would not show."""
    held = (vars(layer).get(name) for name in ("function", "activation", "loss"))
    return any(map(is_own_callable, [type(layer), *held]))


def _is_simple(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return all(map(_is_simple, value))
    return value is None or isinstance(value, (bool, int, float, str))


def settings(layer: Any) -> dict[str, str]:
    """No `get_config` of the user's is called. A recurrent layer keeps most in its cell."""
    found = vars(layer)
    if _is_from_keras(type(layer)) and not has_own_code(layer) and not inner(layer):
        with suppress(Exception):
            found = layer.get_config()
    simple = (name for name in found if not name.startswith("_") and _is_simple(found[name]))
    kept = {name: str(found[name]) for name in simple if name not in _UNSETTLED}
    cell = settings(layer.cell) if getattr(layer, "cell", None) in inner(layer) else {}
    return cell | kept | {"dtype": str(layer.compute_dtype)}


def signature(layer: Any) -> str:
    """A model's own attributes follow what was done with it, so only its class counts."""
    is_model = values.descends_from(layer, "Model")
    shapes = [tuple(weight.shape) for weight in layer.weights if not is_model]
    fed_by = len(getattr(layer, "_inbound_nodes", ())) if not is_model else 0
    return f"{type(layer).__name__} {'' if is_model else settings(layer)} {shapes} {fed_by}"


def training(model: Any) -> str:
    if getattr(model, "optimizer", None) is None:
        return ""
    loss = (
        model.loss
        if _is_simple(model.loss)
        else getattr(model.loss, "name", type(model.loss).__name__)
    )
    flags = (getattr(model, name, None) for name in ("run_eagerly", "jit_compile"))
    return f"{type(model.optimizer).__name__} {loss} {list(flags)} {len(model.trainable_weights)}"


def without_batch(inputs: Any) -> Any:
    if isinstance(inputs, dict):
        return {name: without_batch(part) for name, part in inputs.items()}
    if isinstance(inputs, list):
        return list(map(without_batch, inputs))
    return replace(inputs, shape=inputs.shape[1:]) if is_dataclass(inputs) else inputs  # type: ignore[type-var,union-attr]


def parameters(weights: Iterable[Any]) -> int:
    return sum(math.prod(weight.shape) for weight in weights)


def _arrays(value: Any) -> list[Any]:
    return [leaf for leaf in values.leaves(value) if hasattr(leaf, "shape")]


def _flops(layer: Any, given: Any, outputs: list[Any]) -> int:
    """Each weight of a kernel takes two operations at every position, and each output one."""
    kind, inputs = type(layer).__name__, _arrays(given)
    along = inputs if "Transpose" in kind or hasattr(layer, "cell") else outputs
    kernels = [weight for weight in layer.weights if len(weight.shape) > 1 and kind != "Embedding"]
    shape = tuple(along[0].shape) if along else ()
    is_first = getattr(layer, "data_format", "") == "channels_first"
    positions = math.prod(shape) // max(1, shape[1 if is_first else -1]) if shape[1:] else 0
    return 2 * parameters(kernels) * positions + sum(math.prod(array.shape) for array in outputs)


def _bytes(array: Any) -> int:
    digits = "".join(filter(str.isdigit, str(getattr(array.dtype, "name", array.dtype))))
    return int(math.prod(array.shape)) * int(digits or 8) // 8


@contextmanager
def _noting_calls(layer: Any, found: list[Layer]) -> Iterator[None]:
    usual = layer.call

    def call(*args: Any, **kwargs: Any) -> Any:
        began = perf_counter()
        outputs = _arrays(result := usual(*args, **kwargs))
        device.sync()
        seconds = perf_counter() - began
        described = settings(layer) | {"output": " ".join(str(tuple(a.shape)[1:]) for a in outputs)}
        counts = (
            parameters(layer.weights),
            _flops(layer, args[:1], outputs),
            sum(map(_bytes, outputs)),
        )
        found.append(
            Layer(
                layer.name,
                type(layer).__name__,
                described,
                int(counts[0]),
                int(counts[1]),
                int(counts[2]),
                seconds,
            )
        )
        return result

    own = vars(layer).get("call")
    vars(layer)["call"] = call
    try:
        yield
    finally:
        vars(layer).pop("call")
        vars(layer).update({"call": own} if own else {})


def counted(model: Any, inputs: Any) -> list[Layer]:
    """Each call of a layer that holds no other, in one eager call of the model."""
    found: list[Layer] = []
    with ExitStack() as stack:
        leaves = [layer for layer in inner(model) if not inner(layer) or hasattr(layer, "cell")]
        cells = {id(part) for layer in leaves for part in inner(layer)}
        for layer in [layer for layer in leaves if id(layer) not in cells] or [model]:
            stack.enter_context(_noting_calls(layer, found))
        model(inputs, training=False)
    return found
