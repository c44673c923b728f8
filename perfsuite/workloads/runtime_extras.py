"""Which of the other runtimes are installed. Asking imports none of them, nor TensorFlow."""

from importlib import util

MODULES = {
    "litert": ("ai_edge_litert",),
    "onnx": ("onnxruntime", "tf2onnx"),
    "openvino": ("openvino",),
}
"""By extra, what it installs."""
NAMES = tuple(MODULES)


def missing(extra: str) -> str:
    """Why a model cannot be converted for this runtime here, or nothing."""
    absent = [module for module in MODULES[extra] if not util.find_spec(module)]
    return f"needs {absent[0]}; install perfsuite's `{extra}` extra" if absent else ""
