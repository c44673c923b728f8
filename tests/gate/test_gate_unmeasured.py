"""What was not measured is not green, and the report says how to mend it."""

import signal
import subprocess
import sys

import pytest

from perfsuite.gate.checkout import generated_files
from perfsuite.gate.checkout.git import Repository

SOUND = "def test_sound(benchmark): benchmark(clock.spend, 0.01)\n"


def test_a_benchmark_that_fails_on_both_sides_unless_it_is_expected_to(project):
    failing = "def test_a(benchmark): open('/no/such/data')\ndef test_plain(): assert 0\n"
    project.tests(SOUND + failing)
    project.commit()
    red = project.gate()
    project.tests(SOUND + "@pytest.mark.xfail\n" + failing)

    assert (red.code, "mark it xfail" in red.text, project.gate().code) == (2, True, 0)
    assert ("INCONCLUSIVE: " in red.text, "SKIPPED" in red.text) == (True, False)


def test_a_benchmark_that_head_skips_until_the_printed_acceptance_is_added(project):
    source = SOUND + "@pytest.mark.skipif({}, reason='slow')\n" + SOUND.replace("sound", "a")
    project.tests(source.format(False))
    project.commit()
    project.tests(source.format(True))

    red = project.gate()
    printed = red.text[red.text.index("[[tool.perfsuite.accept]]") :].splitlines()[:4]
    project.write("pyproject.toml", "\n".join(["[tool.perfsuite]", *map(str.strip, printed)]))

    assert (red.code, project.gate().code) == (2, 0)


@pytest.mark.parametrize("portable", ["0", "1"])
def test_a_generated_file_whose_source_changed_until_setup_makes_it(project, monkeypatch, portable):
    monkeypatch.setenv("PERFSUITE_PORTABLE", portable)
    project.write(".gitignore", "*_pb2.py")
    project.write("cost.proto", "COST = 0.01")
    project.tests("import cost_pb2\ndef test_a(benchmark): benchmark(clock.spend, cost_pb2.COST)")
    project.commit()
    for name in ("cost.proto", "cost_pb2.py"):
        project.write(name, "COST = 0.03")

    stale, made = project.gate(), project.gate("--setup", "cp cost.proto cost_pb2.py")

    assert (stale.code, "seems to be made from cost.proto" in stale.text, made.code) == (2, True, 1)


@pytest.mark.parametrize(
    ("files", "changed", "products"),
    [
        ({"gen.py": "open('table.json', 'w')"}, "gen.py", ["table.json"]),
        ({"spec.py": "", "gen.py": "import spec\nsave('local.py')"}, "spec.py", ["local.py"]),
        ({"Makefile": "local.py: spec.txt\n\tmake-it", "spec.txt": ""}, "spec.txt", ["local.py"]),
        ({"Makefile": "lint:\n\truff --exclude local.py"}, "Makefile", []),
        ({"Dockerfile": "COPY local.py /app"}, "Dockerfile", []),
        ({"table.txt": "A licence"}, "table.txt", []),
    ],
)
def test_which_files_seem_generated(project, files, changed, products):
    for name, text in (
        files | {".gitignore": "table.json\nlocal.py", "table.json": "", "local.py": ""}
    ).items():
        project.write(name, text)
    project.commit()

    found = generated_files.find(
        Repository(project.root), [changed], ["table.json", "local.py"], [], has_setup=False
    )

    assert [product.name for product in found] == products


def test_a_full_disk_is_named_and_is_not_heads_fault(project):
    source = "def test_a(benchmark):\n    {}\n    benchmark(clock.spend, 0.01)"
    project.tests(source.format("pass"))
    project.commit()
    project.tests(source.format("open('/dev/full', 'wb', 0).write(b'x')"))

    gated = project.gate()

    assert (gated.code, "the disk is full" in gated["a"]["reason"]) == (2, True)


def test_a_long_tmpdir_leaves_room_for_a_socket(project, tmp_path):
    project.tests("""
        import socket, tempfile
        def test_a(benchmark):
            socket.socket(socket.AF_UNIX).bind(tempfile.mkdtemp() + "/listener-12345678")
            benchmark(clock.spend, 0.01)
    """)
    project.commit()
    (long := tmp_path / ("t" * 60)).mkdir()

    assert project.gate(TMPDIR=str(long)).verdicts == {"a": "passed"}


def test_a_korean_path_under_a_locale_that_is_not_utf8(project):
    project.tests("def test_a(benchmark): benchmark(clock.spend, 0.01)", "시험/test_속도.py")
    project.commit()
    project.tests("def test_a(benchmark): benchmark(clock.spend, 0.03)", "시험/test_속도.py")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}

    gated = project.gate("--markdown", "요약.md", "--html", "보고.html", **ascii_only)

    assert (gated.code, list(gated.verdicts.values())) == (1, ["regressed"])


@pytest.mark.parametrize("is_ignored", [False, True])
def test_very_deep_folders(project, tmp_path, is_ignored):
    project.write(".gitignore", "d" * is_ignored)
    project.costs(a=0.01)
    project.commit()
    deep = "/".join("d" * 1500)
    project.run("sh", "-c", f"mkdir -p {deep} {tmp_path}/tmp && touch {deep}/data {deep}/code.py")
    try:
        gated = project.gate("--", "tests", TMPDIR=str(tmp_path / "tmp"))
    finally:
        left = list((tmp_path / "tmp").iterdir())
        project.run("rm", "-r", "d", tmp_path / "tmp")

    assert (gated.code, "nested more than" in gated.text, left) == (2, True, [])


def test_ctrl_c_while_the_command_is_imported(project):
    project.write("site/typer.py", "import time\nprint(flush=True)\ntime.sleep(60)")
    command = subprocess.Popen(
        [sys.executable, "-m", "perfsuite", "gate"],
        env=project.environment(PYTHONPATH=str(project.root / "site")),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    command.stdout.readline()
    command.send_signal(signal.SIGINT)

    assert (command.communicate()[0], command.returncode) == (b"perfsuite: interrupted\n", 2)
