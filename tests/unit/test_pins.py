from pathlib import Path

import pytest

from perfsuite.checkout import pin_files
from perfsuite.errors import PerfsuiteError
from perfsuite.judge import delta_debugging

LIST = """# 핀
-e .
--index-url https://example.org
Open_CV[x]==1.2 \\
    --hash=sha256:00
keras==3.1 ; python_version < "3"
keras==3.2 ; python_version >= "3"  # via tensorflow
numpy>=1
scipy==1.*
"""
LOCK = """
[[package]]
name = "app"
version = "0.1"
source = { editable = "." }
[[package]]
name = "keras"
version = "3.2"
source = { registry = "x" }
resolution-markers = ["python_full_version >= '3'"]
[[package]]
name = "keras"
version = "3.1"
resolution-markers = ["python_full_version < '3'"]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file_as_people_save_it(tmp_path, encoding):
    (tmp_path / "requirements.txt").write_text(LIST, encoding=encoding, newline="\r\n")

    assert pin_files.read(tmp_path, ["requirements.txt"]) == {"open-cv": "1.2", "keras": "3.2"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("uv.lock", LOCK),
        ("pylock.toml", "[[packages]]\nname = 'keras'\nversion = '3.2'"),
        ("Pipfile.lock", '{"default": {"keras": {"version": "==3.2"}}}'),
        ("pyproject.toml", "[project]\ndependencies = ['keras==3.2', 'numpy']"),
    ],
)
def test_other_formats_and_their_damage(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert pin_files.read(tmp_path, [name]) == {"keras": "3.2"}

    (tmp_path / name).write_text("<<<<<<< HEAD\n" + text)
    with pytest.raises(PerfsuiteError, match=f"cannot read the pins in {name}"):
        pin_files.read(tmp_path, [name])


def test_only_the_projects_own_files_count():
    ours = ["app/Requirements-dev.txt", "app/requirements/ci.txt", "uv.lock"]
    others = ["docs/requirements.txt", "app/._requirements.txt", "app/notes.txt", "notes.txt"]

    assert pin_files.among([*others, *ours], Path("app")) == ours


@pytest.mark.parametrize("culprits", ["k", "ap", "cde"])
def test_bisection_finds_exactly_the_culprits(culprits):
    tried = []

    def regresses(group):
        tried.append(group)
        return set(culprits) <= group

    assert delta_debugging.smallest(frozenset("abcdefghijklmnop"), {}, regresses) == set(culprits)
    assert len(culprits) > 1 or len(tried) <= 8
