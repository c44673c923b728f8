import functools

import torch

_matrix = functools.cache(lambda: torch.ones(2048, 2048, device="cuda"))


def gpus():
    return [torch.cuda.get_device_name()]


def launch(count):
    for _ in range(count):
        result = _matrix() @ _matrix()
    return result


def allocate(megabytes):
    return torch.ones(megabytes, 250_000, device="cuda")


def read(array):
    return float(array[0, 0])
