"""conv2d + max pool, or SciPy? The same float32 data, checked against a float64 reference."""

import functools

import pytest

from perfsuite.testing import check_close
from perfsuite.workloads import kernels, runtimes

pytestmark = pytest.mark.perf(same_output=True)


def styles(*names):
    on_host = pytest.mark.perf(device="cpu")
    return [
        name if name in kernels.TENSORFLOW_STYLES else pytest.param(name, marks=on_host)
        for name in names
    ]


@functools.lru_cache(maxsize=1)
def reference(size, kernel):
    return kernels.reference(*kernels.make_inputs(size, kernel=kernel))


@pytest.mark.parametrize("style", styles(*kernels.STYLES, *runtimes.NAMES))
@pytest.mark.parametrize(
    "size",
    [
        pytest.param(size, marks=pytest.mark.benchmark(group=f"kernels: {size:3} square"))
        for size in (27, 270, 500)
    ],
)
def test_conv_pool(perf, size, style):
    with kernels.conv_pool(style, *kernels.make_inputs(size)) as run:
        pooled = perf(run, items=1)

    assert check_close(reference(size, 5), pooled) == []


@pytest.mark.perf(tier="full")
@pytest.mark.parametrize("style", styles("function", "xla", "fft_batched"))
@pytest.mark.parametrize(
    ("size", "kernel"),
    [
        pytest.param(
            size, kernel, marks=pytest.mark.benchmark(group=f"kernels: {size}, {kernel}x{kernel}")
        )
        for size in (32, 64, 128, 256, 500)
        for kernel in (3, 5, 9, 15, 21, 31)
    ],
)
def test_sweep(perf, size, kernel, style):
    with kernels.conv_pool(style, *kernels.make_inputs(size, kernel=kernel)) as run:
        pooled = perf(run, items=1)

    assert check_close(reference(size, kernel), pooled) == []
