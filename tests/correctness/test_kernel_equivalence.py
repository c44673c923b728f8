"""Every style computes the same convolution and pool."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from perfsuite.testing import check_close
from perfsuite.workloads import kernels


@pytest.mark.parametrize("style", kernels.STYLES)
@settings(max_examples=8)
@given(
    margin=st.tuples(st.integers(1, 30), st.integers(1, 30)),
    kernel=st.integers(1, 6),
    filters=st.integers(1, 5),
    seed=st.integers(0, 1000),
)
@example(margin=(22, 22), kernel=5, filters=30, seed=0)
@example(margin=(2, 9), kernel=4, filters=1, seed=0)
def test_each_style_matches_the_float64_reference(style, margin, kernel, filters, seed):
    size = (kernel + margin[0], kernel + margin[1])
    inputs = kernels.make_inputs(size, kernel=kernel, filters=filters, seed=seed)

    with kernels.conv_pool(style, *inputs) as run:
        pooled = np.asarray(run())

    assert pooled.dtype == np.float32
    assert check_close(kernels.reference(*inputs), pooled) == []


@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (lambda image, filters: (image, filters[::-1, ::-1]), "values"),
        (lambda image, filters: (np.pad(image, 2), filters), "shape"),
        (lambda image, filters: (image * np.nan, filters), "values"),
    ],
    ids=["unflipped_filters", "same_padding", "nan"],
)
def test_control_a_wrong_convolution_is_caught(spoil, kind):
    inputs = kernels.make_inputs(27)

    with kernels.conv_pool("fft_batched", *spoil(*inputs)) as run:
        (finding,) = check_close(kernels.reference(*inputs), run())

    assert finding.kind == kind
