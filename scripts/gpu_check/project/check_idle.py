import device
import work


def test():
    """It lists the GPU, and gives it no work."""
    assert device.gpus()
    assert work.KERNELS_PER_SECOND
