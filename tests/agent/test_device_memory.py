"""Device memory: what steady work holds, and JAX's peak, which cannot be reset."""

import sys
import threading
from types import SimpleNamespace

import pytest

from perfsuite.agent.observer.device_memory import steady
from perfsuite.agent.runtime import device, frameworks, polling
from perfsuite.agent.runtime.frameworks.jax import Jax


def test_an_earlier_peak_hides_no_later_one(monkeypatch):
    stats, was_read = {"bytes_in_use": 10, "peak_bytes_in_use": 1000}, threading.Semaphore(0)

    def memory_stats():
        found = dict(stats)
        if found["bytes_in_use"] > 10:
            was_read.release()
        return found

    gpu = SimpleNamespace(platform="gpu", memory_stats=memory_stats)
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(local_devices=lambda: [gpu]))
    jax, peaks = Jax(), []

    for used in (300, 200, 2000):
        jax.device_memory("current", reset=True)
        while was_read.acquire(blocking=False):
            pass
        stats.update(bytes_in_use=used, peak_bytes_in_use=max(used, stats["peak_bytes_in_use"]))
        assert was_read.acquire(timeout=30)
        assert was_read.acquire(timeout=30)
        stats["bytes_in_use"] = 10
        peaks.append(jax.device_memory("peak"))
        polling.stop_all()

    assert peaks == [300, 200, 2000]


@pytest.mark.parametrize("count", [0, 1])
def test_an_allocation_that_is_too_brief_to_be_polled_shows_placement(monkeypatch, count):
    stats = {"bytes_in_use": 10, "peak_bytes_in_use": 1000, "num_allocs": 5}
    gpu = SimpleNamespace(platform="gpu", memory_stats=stats.copy)
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(local_devices=lambda: [gpu]))
    monkeypatch.setattr(frameworks, "loaded", [Jax()].copy)
    monkeypatch.setattr(device, "sync", lambda: None)
    monkeypatch.setattr(device, "_was_used", threading.Event())

    assert device.allocates_on_gpu(lambda: stats.update(num_allocs=5 + count)) == bool(count)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([8000, 10, 8000, 10, *[100, 20] * 30], 100),
        ([*[100, 20] * 30, 8000, 20, 100, 20], 100),
        ([8000, *[300, 20] * 30], 300),
        ([50], 50),
    ],
    ids=["autotuning first", "autotuning for a last batch", "more", "one level"],
)
def test_a_workspace_that_is_held_once_is_no_part_of_the_steady_work(levels, expected):
    assert steady([(level, 1) for level in levels]) == expected


@pytest.mark.parametrize(
    "levels",
    [
        [(1500, 200), (30, 2)],
        [(1500, 200), (900, 1), (400, 1), (30, 2)],
        [(8000, 60), (1500, 200)],
        [(8000, 60), (1500, 200), (30, 2)],
        [*((weights, 1) for weights in range(10, 500, 10)), (1500, 200), (30, 2)],
        [(8000, 1000), *[(1500, 1), (20, 1)] * 30],
        [*[(1500, 1), (20, 1)] * 30, (10, 1000)],
    ],
    ids=[
        "released at the end",
        "released in steps",
        "after a workspace",
        "between a workspace and the release",
        "after loading weights",
        "after long autotuning",
        "before long work on the processor",
    ],
)
def test_the_steady_work_is_found_however_seldom_its_level_changes(levels):
    assert steady(levels) == 1500
