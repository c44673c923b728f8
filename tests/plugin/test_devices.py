"""The gate on a device: a fake one that queues its work, and virtual ones."""

import re
import sys
from pathlib import Path

import pytest

GPU_CHECK = Path(__file__).parents[2] / "scripts/gpu_check"
# Calls return at once. Their cost reaches the clock only when somebody waits for the device.
FAKE_TENSORFLOW = """
import os, sys, clock
from types import SimpleNamespace as N
queued, memory = [], {"current": 0, "peak": 0}
def take(size):
    memory["current"] = 1280  # The first op on a GPU takes a scratch buffer.
    memory["peak"] = max(memory["peak"], 1280 + size)
def launch(seconds, megabytes):
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
    queued.append(seconds)
    take(megabytes * 10**6)
def sync():
    take(0)
    clock.spend(sum(queued))
    queued.clear()
gpus = lambda kind: [N(name="GPU:0")]
executing_eagerly = lambda: True
test = N(experimental=N(sync_devices=sync))
config = N(
    list_logical_devices=gpus,
    get_visible_devices=gpus,
    threading=N(get_intra_op_parallelism_threads=int, get_inter_op_parallelism_threads=int),
    optimizer=N(get_jit=bool),
    experimental=N(
        get_synchronous_execution=lambda: True,
        reset_memory_stats=lambda name: memory.update(peak=memory["current"]),
        get_memory_info=lambda name: memory if "GPU" in name else dict.fromkeys(memory, 0),
        get_device_details=lambda gpu: {"device_name": "Fake", "compute_capability": (9, 0)},
        tensor_float_32_execution_enabled=lambda: "FAKE_TF32" in os.environ,
    ),
)
sys.modules["tensorflow.python.eager.context"] = N(context_safe=N)
"""
ON_DEVICE = """
import tensorflow as tf
def test_time(benchmark): benchmark(tf.launch, {seconds}, 100)
def test_memory(perf): perf(tf.launch, 0.01, {megabytes})
def test_fallback(perf): perf(*{call})
"""


def test_queued_work_device_memory_and_falling_back_are_all_seen(project):
    project.write("tensorflow.py", FAKE_TENSORFLOW)
    project.write("pyproject.toml", "[tool.perfsuite]\ndevice = 'gpu'")
    project.tests(ON_DEVICE.format(seconds=0.01, megabytes=100, call="(tf.launch, 0.01, 1)"))
    project.commit()
    project.tests(ON_DEVICE.format(seconds=0.02, megabytes=150, call="(clock.spend, 0.01)"))

    gated = project.gate()

    assert gated.verdicts == {"time": "regressed", "memory": "regressed", "fallback": "broken"}
    assert gated["time"]["metrics"]["time"]["head"] == pytest.approx(0.02, rel=0.01)
    assert gated["memory"]["metrics"]["device_memory"]["head"] == 150e6
    assert "ran on the CPU" in gated["fallback"]["reason"]
    assert gated.result["head"]["environment"]["gpus"] == ["Fake"]


def test_a_slower_call_is_seen_though_the_devices_work_hides_it(project):
    source = """
        import clock, tensorflow as tf
        def work(): clock.spend({0}), tf.launch(0.1 - {0}, 1)
        def test_time(benchmark): benchmark(work)
    """
    project.write("tensorflow.py", FAKE_TENSORFLOW)
    project.tests(source.format(0.01))
    project.commit()
    project.tests(source.format(0.02))

    found = project.gate()["time"]["metrics"]

    assert (found["time"]["verdict"], found["dispatch_time"]["verdict"]) == ("passed", "regressed")
    assert found["dispatch_time"]["head"] == pytest.approx(0.02, rel=0.01)


def test_outputs_may_differ_by_tf32s_rounding_only_where_it_is_in_use(project):
    source = """
        import tensorflow as tf
        pytestmark = [pytestmark, pytest.mark.perf(same_output=True)]
        def test_rounded(perf): perf(lambda: tf.launch(0.01, 1) or {})
        def test_wrong(perf): perf(lambda: tf.launch(0.01, 1) or {})
    """
    project.write("tensorflow.py", FAKE_TENSORFLOW)
    project.write("pyproject.toml", "[tool.perfsuite]\ndevice = 'gpu'")
    project.tests(source.format(1.0, 1.0))
    project.commit()
    project.tests(source.format(1.001, 1.1))

    assert project.gate(FAKE_TF32="1").verdicts == {"rounded": "passed", "wrong": "broken"}
    assert project.gate().verdicts == {"rounded": "broken", "wrong": "broken"}


def test_two_processes_each_hold_virtual_devices_that_run_asynchronously(project):
    project.tests("""
        import tensorflow as tf
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, halves)
        tf.config.experimental.set_synchronous_execution(False)
        with tf.device("CPU:1"): x = tf.ones((64, 64))
        def work():
            clock.spend(0.01)
            with tf.device("CPU:1"): return x @ x
        def test_a(benchmark): assert benchmark(work).device.endswith("CPU:1")
    """)
    project.commit()

    gated = project.gate()

    assert gated.verdicts == {"a": "passed"}


def test_a_run_for_the_gpu_fails_without_one_where_the_plugin_is_missing(project):
    project.write("pyproject.toml", "[tool.perfsuite]\ndevice = 'gpu'")
    project.costs(a=0.01)
    project.commit()

    gated = project.gate("--", "-p", "no:perfsuite", reach=True)

    assert (gated.code, "this run measured the CPU" in gated.text) == (2, True)


def test_pytests_own_run_leaves_gpu_memory_for_the_sides(project):
    names = "TF_FORCE_GPU_ALLOW_GROWTH", "XLA_PYTHON_CLIENT_PREALLOCATE"
    early = f"\nopen('seen', 'w').write(str([os.environ.get(name) for name in {names}]))"
    project.write("conftest.py", (project.root / "conftest.py").read_text() + early)
    project.costs(a=0.01)

    project.pytest("--benchmark-compare")

    assert (project.root / "seen").read_text() == "['true', 'false']"


# As the real one does, it forgets its devices in an exit handler.
FAKE_JAX = """
import atexit, sys
from types import SimpleNamespace as N
stats = {"bytes_in_use": 0, "peak_bytes_in_use": 0}
bridge = sys.modules["jax._src.xla_bridge"] = N(_backends={"gpu": 1})
atexit.register(bridge._backends.clear)
local_devices = lambda: [N(platform="gpu", device_kind="Fake", memory_stats=stats.copy)]
def hold(size): stats.update(bytes_in_use=size, peak_bytes_in_use=8 * 10**9)
"""


def test_a_commands_device_memory_is_read_before_jax_exits_and_is_not_its_peak(project):
    project.write("jax.py", FAKE_JAX)
    project.write("pyproject.toml", "[tool.perfsuite]\ndevice = 'gpu'")
    for size in (10**8, 10**9):
        project.commit()
        project.write("train.py", f"import jax\njax.hold({size})")

    gated = project.gate("--command", "python train.py", "--limit", "900%")

    memory = gated["train.py"]["metrics"]["device_memory"]
    assert (gated.code, memory["base"], round(memory["head"])) == (1, 10**8, 10**9)


@pytest.mark.parametrize(("call", "code"), [("gpus({})", 2), ("launch({}, 1)", 0)])
def test_a_gpu_that_tests_only_list_was_not_used(project, call, code):
    project.write("tensorflow.py", FAKE_TENSORFLOW)
    project.write("pyproject.toml", "[tool.perfsuite]\ndevice = 'gpu'")
    project.write("test_work.py", "import work\ndef test_it(): work.step()")
    for seconds in ("0", "0.0"):
        project.commit()
        project.write(
            "work.py", f"import tensorflow\ndef step(): tensorflow.{call.format(seconds)}"
        )

    gated = project.gate("--tests", reach=True)

    assert (gated.code, "measured the CPU" in gated.text) == (code, bool(code))


def test_a_models_peak_includes_its_memory_on_the_gpu(project):
    project.write("device.py", (GPU_CHECK / "devices/fake.py").read_text())
    project.write("pyproject.toml", "[tool.perfsuite]\nlimit = '900%'")
    project.write("test_model.py", "import model\ndef test_it(): assert model.build().built")
    for units in (1, 20):
        project.commit()
        project.write(
            "model.py",
            f"""
            import device, keras
            class Model(keras.Sequential):
                def predict_on_batch(self, x):
                    device.allocate({100 * units})
                    return super().predict_on_batch(x)
            def build(): return Model([keras.Input((4,)), keras.layers.Dense({units})])
            """,
        )

    gated = project.gate("--tests", reach=True)

    peak = gated["model.py:build"]["metrics"]["peak_memory"]
    assert (peak["verdict"], peak["head"]) == ("regressed", pytest.approx(2e9, rel=0.05))


def test_jax_is_told_to_use_the_processor(project):
    project.write("pyproject.toml", "[tool.perfsuite]\ndevice = 'cpu'")
    project.tests("""
        def test_a(benchmark):
            assert os.environ["JAX_PLATFORMS"] == "cpu"
            benchmark(clock.spend, 0.01)
    """)
    project.commit()

    assert project.gate().verdicts == {"a": "passed"}
    assert project.pytest("--perf-device=cpu").returncode == 0


def test_a_tensorflow_that_cannot_be_waited_for_is_named(project):
    project.write("tensorflow.py", FAKE_TENSORFLOW + "__version__, test = '2.11.1', N()")
    project.tests("import tensorflow as tf\ndef test_a(benchmark): benchmark(tf.launch, 0.01, 1)")
    project.commit()

    gated = project.gate()

    assert (gated.code, "2.11.1 is older than 2.12" in gated.text) == (2, True)


@pytest.mark.parametrize(
    ("checks", "variables", "code"),
    [
        (["benchmark", "command"], {}, 0),
        (["tests", "model"], {}, 0),
        (["suite", "explain", "idle"], {}, 0),
        (["benchmark"], {"FAKE_DEVICE_NEVER_WAITS": "1"}, 1),
    ],
    ids=["benchmark and command", "tests and model", "suite, explain and idle", "without the wait"],
)
def test_the_proof_of_a_gpu_runner_on_the_fake_device(project, checks, variables, code):
    script = GPU_CHECK / "check.py"
    only = (f"--only={name}" for name in checks)

    done = project.run(sys.executable, script, "--fake", *only, timeout=1500, **variables)

    slower_is_missed = bool(re.search(r"(?m)^FAILED .* slower: time", done.stdout))
    assert (done.returncode, slower_is_missed) == (code, bool(code))
