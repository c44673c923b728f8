import re
import sys

JAX = """
import jax, jax.numpy as jnp, pytest
{top}
@jax.jit
def product(x):
    return {{x @ x|x @ x @ x @ x @ x @ x @ x}}
double = jax.jit(lambda x: 2 * x)
def recompiled(x): return {{double|jax.jit(lambda x: 2 * x)}}(x)
@pytest.fixture
def x(): return jnp.ones((500, 500)) / 500
def test_dropped(benchmark, x): benchmark(lambda: product(x) is None)
def test_recompiled(benchmark, x): benchmark(recompiled, x)
def test_spared(benchmark, x): benchmark(double, x)
"""
TORCH = """
import pytest, torch
{top}
def product(x):
    return {{x @ x|x @ x @ x @ x @ x @ x @ x}}
compiled = torch.compile(product, backend="eager")
double = torch.compile(lambda x: 2 * x, backend="eager")
def recompiled(x):
    {{pass|torch.compiler.reset()}}
    return double(x)
@pytest.fixture
def x(): return (torch.ones(300, 300) / 300).requires_grad_()
def test_dropped(benchmark, x): benchmark(compiled, x)
def test_recompiled(benchmark, x): benchmark(recompiled, x)
def test_spared(benchmark, x): benchmark(torch.relu, x.bfloat16())
"""


def gate(project, source, top="", *args):
    project.write("pyproject.toml", '[tool.perfsuite]\nlimit = "50%"')
    for side in (1, 2):
        project.commit()
        project.write(
            "test_it.py", re.sub(r"{{(.*?)\|(.*?)}}", rf"\{side}", source).replace("{top}", top)
        )
    return project.gate(*args, reach=True)


def check(gated):
    assert gated.verdicts == {"dropped": "regressed", "recompiled": "regressed", "spared": "passed"}
    assert gated["dropped"]["metrics"]["time"]["ratio"] > 3
    assert gated["dropped"]["causes"][0]["name"] == "test_it.py:product"
    traces = gated["recompiled"]["metrics"]["traces"]
    assert (traces["verdict"], traces["base"], traces["head"]) == ("regressed", 0, 1)
    assert not gated["spared"]["reached"]
    assert "new interpreters" not in gated.text


def test_jax_is_waited_for_even_if_its_result_is_dropped_and_its_compilations_are_counted(project):
    check(gate(project, JAX))


def test_pytorch_is_seen_through_its_compiler_and_its_outputs_are_compared(project):
    gated = gate(project, TORCH)

    check(gated)
    assert gated["recompiled"]["metrics"]["output"]["verdict"] == "passed"


def test_jax_that_has_started_at_import_is_measured(project):
    gated = gate(project, JAX, "ONES = jnp.ones(3)", "--", "-k", "dropped")

    assert gated.verdicts == {"dropped": "regressed"}


def test_pytorch_whose_threads_have_started_at_import_is_measured(project):
    top = "torch.set_num_threads(2); ONES = torch.ones(999, 999).exp()"
    gated = gate(project, TORCH, top, "--", "-k", "dropped")

    assert gated.verdicts == {"dropped": "regressed"}


def test_waiting_for_jax_holds_no_memory_that_would_make_a_gpu_seem_used(project):
    project.write(
        "wait.py",
        """
        import jax
        from perfsuite.agent.runtime import device
        jax.devices()
        results = device.waiter()()
        print([array.nbytes for array in jax.live_arrays()])
        """,
    )

    assert project.run(sys.executable, "wait.py").stdout.strip() == "[0, 0]"
