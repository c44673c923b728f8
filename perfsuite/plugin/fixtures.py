"""Seeded inputs and models. Each fixture is a factory, and imports its library on first use."""

from collections.abc import Callable
from typing import Any

import pytest

Factory = Callable[..., Any]


@pytest.fixture(scope="session")
def perf_images() -> Factory:
    """`(count=8, *, kind="photo", size=(192, 256), mode="rgb", depth=8, seed=0)`: images."""
    from perfsuite.workloads.images import make_images

    return make_images


@pytest.fixture(scope="session")
def perf_triples() -> Factory:
    """`(count=8, *, size=(192, 256), classes=6, seed=0)`: image, mask and metadata triples."""
    from perfsuite.workloads.images import make_triples

    return make_triples


@pytest.fixture(scope="session")
def perf_volumes() -> Factory:
    """`(count=4, *, size=(32, 128, 128), seed=0)`: an iterator of 16-bit volumes."""
    from perfsuite.workloads.images import make_volumes

    return make_volumes


@pytest.fixture(scope="session")
def perf_classifier() -> Factory:
    """`(*, size=(96, 96), classes=10, seed=0)`: a Keras classifier."""
    from perfsuite.workloads.models import make_classifier

    return make_classifier


@pytest.fixture(scope="session")
def perf_segmenter() -> Factory:
    """`(*, size=(480, 640), classes=6, seed=0)`: a Keras U-Net."""
    from perfsuite.workloads.models import make_segmenter

    return make_segmenter


@pytest.fixture(scope="session")
def perf_scaled_model() -> Factory:
    """`(*, layers, mflops, size=(48, 48), seed=0)`: a Keras model of a given depth and cost."""
    from perfsuite.workloads.models import make_scaled

    return make_scaled
