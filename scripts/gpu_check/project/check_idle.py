"""It lists the GPU and gives it no work. That starts the driver, so it is outside the test."""

import device
import work

GPUS = device.gpus()


def test():
    assert GPUS
    assert work.KERNELS_PER_SECOND
