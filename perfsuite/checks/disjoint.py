"""Whether a user's splits share images, also where augmentation hides that."""

import hashlib
import itertools
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from perfsuite.checks import pipelines, splits
from perfsuite.errors import PerfsuiteError
from perfsuite.readers import augmentation, datasets
from perfsuite.readers.datasets import Key
from perfsuite.results.finding import Finding

NEW_SHARE = 0.25
"""Of an epoch's images. Where more are new in the next, they are taken to be augmented."""
_HIDDEN = (
    "a split's images are random, and cannot be read as they were before that, so a shared one "
    "would not show; pass the splits without augmentation, or key= with a function from a record "
    "to its id"
)


def _content(image: Any) -> tuple[object, Any] | None:
    """Its form and its identity. A number may index another array in each split, so it has none."""
    if isinstance(image, bytes | str):
        with suppress(OSError, ValueError):
            return "file", hashlib.sha256(Path(os.fsdecode(image)).read_bytes()).hexdigest()[:20]
        return "text", datasets.identity(image)
    if isinstance(image, dict) or not np.ndim(image):
        return None
    return (np.asarray(image).dtype.name, np.ndim(image)), datasets.identity(image)


def _before_augmentation(
    views: augmentation.Views, split: Any, epochs: int, batched: bool | None
) -> list[tuple[object, set[Any]]]:
    """At each stage, the images' form and their identities."""
    found: list[tuple[object, set[Any]]] = []
    for view in views.of(split) if isinstance(split, tf.data.Dataset) else [split]:
        by_form: dict[object, set[Any]] = {}
        records = (r for _ in range(epochs) for r in datasets.records(view, batched=batched))
        for form, identity in filter(None, (_content(datasets.image_of(r)) for r in records)):
            by_form.setdefault(form, set()).add(identity)
        found += by_form.items()
    return found


def _varies(split: Any, epochs: Sequence[set[Any]]) -> bool:
    """For Python that draws at random. A pipeline's own stages are looked at in its graph."""
    if isinstance(split, tf.data.Dataset) and not pipelines.starts_in_python(split):
        return False
    dropped = datasets.most_dropped(split)
    return any(
        len(later - epochs[0]) > max(dropped, NEW_SHARE * len(later)) for later in epochs[1:]
    )


def check_apart(
    parts: Sequence[Any], epochs: int, key: Key | None, batched: bool | None
) -> list[Finding]:
    by_epoch = [
        [set(pipelines.epoch(part, key or datasets.image_of, batched)) for _ in range(epochs)]
        for part in parts
    ]
    seen = [set().union(*sets) for sets in by_epoch]
    found = [f for pair in itertools.combinations(seen, 2) for f in splits.check_disjoint(*pair)]
    if found or key:
        return found
    if any(map(_varies, parts, by_epoch)):
        raise PerfsuiteError(_HIDDEN)
    augmented = [isinstance(p, tf.data.Dataset) and augmentation.is_augmented(p) for p in parts]
    if not any(augmented):
        return []
    views = augmentation.Views()
    before = [_before_augmentation(views, part, epochs, batched) for part in parts]
    for first, second in itertools.combinations(range(len(parts)), 2):
        stages = itertools.product(before[first], before[second])
        alike = [(ours, theirs) for (form, ours), (other, theirs) in stages if form == other]
        if not alike and (augmented[first] or augmented[second]):
            raise PerfsuiteError(_HIDDEN)
        found += [finding for pair in alike for finding in splits.check_disjoint(*pair)][:1]
    return found
