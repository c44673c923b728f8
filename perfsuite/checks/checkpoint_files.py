"""`check checkpoint`: file lists and input state, which a restore would bring back."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from perfsuite.errors import PerfsuiteError
from perfsuite.readers import folders, iterator_state
from perfsuite.results.finding import Finding, Inspection, Tick

_PART = re.compile(r"\.(index|meta|data-\d+-of-\d+)$", re.IGNORECASE)
_FILE = re.compile(
    rb"(?i)(/|\./|[a-z]:[\\/]|\w+://)\S[^\n]*|[^\n]+(-of-\d+|\.(jpe?g|png|bmp|gif|webp|tiff?|dcm"
    rb"|nii|np[yz]|tfrec\w*|records?|gz|bin|csv|txt|json|pkl|h5|wav|mp4))"
)
_BOOKKEEPING = ("_CHECKPOINTABLE_OBJECT_GRAPH", "OBJECT_CONFIG_JSON")
_QUEUE_STATE = re.compile(r"limit_epochs/epochs|input_producer")
_REMEDY = "leave it out of the checkpoint that evaluation restores"


def _indexes(path: Path, note: folders.Note) -> list[Path]:
    if path.is_dir():
        found = [Path(one) for one in folders.walk(path, note) if one.endswith(".index")]
    else:
        found = [Path(_PART.sub("", str(path)) + ".index")]
    if not (found := [one for one in found if one.is_file()]):
        raise PerfsuiteError(
            f"{path} has no .index file; name a checkpoint's prefix, its .index file or its folder"
        )
    return found


def _files(values: Any) -> list[str]:
    names = (one for one in values if len(one) < 4096 and _FILE.fullmatch(one))
    return [one.decode("utf-8", "replace") for one in names]


def _examine(prefix: str, path: str) -> tuple[list[Finding], int]:
    reader, findings = tf.train.load_checkpoint(prefix), []
    types = reader.get_variable_to_dtype_map()
    for name, dtype in sorted(types.items()):
        label = name.partition("/.ATTRIBUTES")[0]
        # Reading a tensor verifies its checksum.
        tensor = None if dtype == tf.variant else reader.get_tensor(name)
        if dtype == tf.string and not name.endswith(_BOOKKEEPING):
            values = np.asarray(tensor, object).ravel()
            if 2 * len(files := _files(values)) > len(values):
                message = f"{label!r} holds {len(files)} file names, such as {files[0]}; {_REMEDY}"
                findings.append(Finding("file_list", message, path))
        elif dtype == tf.variant and (state := iterator_state.read(prefix, name)) is not None:
            such_as = f", with files such as {files[0]}" if (files := _files(state)) else ""
            message = f"{label!r} holds a tf.data iterator's place and buffers{such_as}; {_REMEDY}"
            findings.append(Finding("iterator_state", message, path))
        elif _QUEUE_STATE.search(name):
            findings.append(
                Finding("input_state", f"{label!r} is a queue's state; {_REMEDY}", path)
            )
    return findings, len(types)


def _parts(index: Path) -> Iterator[tuple[str, Path]]:
    for path in index.parent.iterdir():
        if (part := _PART.search(path.name)) and path.name[: part.start()] == index.stem:
            yield part[0], path.resolve()


def _checked(index: Path) -> tuple[list[Finding], int]:
    with tempfile.TemporaryDirectory() as folder:
        # TensorFlow takes a prefix for a pattern, so brackets in a path would hide the files.
        prefix = str(index.absolute().with_suffix(""))
        with suppress(OSError):
            for suffix, path in _parts(index):
                Path(folder, f"linked{suffix}").symlink_to(path)
            prefix = str(Path(folder, "linked"))
        try:
            findings, count = _examine(prefix, str(index))
        except (tf.errors.OpError, ValueError, RuntimeError, IndexError):
            message = "its index or a data file is missing or damaged; copy them all again"
            return [Finding("damaged", message, str(index))], 0
    return findings if count else [Finding("empty", "it holds no tensor", str(index))], count


def check_checkpoint(path: Path, tick: Tick) -> Inspection:
    findings: list[Finding] = []
    indexes, tensors = _indexes(path, findings.append), 0
    for done, index in enumerate(indexes):
        tick("checkpoints", done, len(indexes))
        found, count = _checked(index)
        findings += found
        tensors += count
    return Inspection(findings, {"checkpoints": len(indexes), "tensors": tensors})
