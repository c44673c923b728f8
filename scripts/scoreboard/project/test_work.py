import faults
import pytest


@pytest.mark.parametrize("name", faults.NAMES)
def test_work(benchmark, tmp_path, name):
    with faults.workload(name, tmp_path) as call:
        assert benchmark(call) is not None
