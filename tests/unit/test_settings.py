import pytest

from perfsuite import settings
from perfsuite.errors import PerfsuiteError

TEXT = "# 설정\n[tool.perfsuite]\ndevice = 'GPU'\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_people_save_them(tmp_path, encoding, newline):
    (tmp_path / "pyproject.toml").write_text(TEXT, encoding=encoding, newline=newline)

    assert settings.load(tmp_path).device == "gpu"


def test_the_search_goes_up_but_stays_inside_the_repository(tmp_path):
    (tmp_path / "pyproject.toml").write_text(TEXT, encoding="utf-8")
    (tmp_path / "inner/.git").mkdir(parents=True)

    assert settings.load(tmp_path / "tests").device == "gpu"
    assert settings.load(tmp_path / "inner") is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.perfsuite]\ndevice = 'tpu'", "device: 'tpu' is not a choice; use one of cpu, gpu"),
        ("[tool.perfsuite]\nDevice = 'cpu'", "did you mean 'device'"),
        ("[tool]\nperfsuite = 1", "must be a table"),
        ("[tool.perfsuite", "not valid TOML"),
        ("[tool.perfsuite]\ndevice = " + "[" * 5000, "not valid TOML"),
        ("[tool.perfsuite]\n#" + "x" * 2**20, "larger than the limit of 1 MiB"),
    ],
    ids=["value", "key", "type", "syntax", "nesting", "size"],
)
def test_refusals(tmp_path, text, message):
    (tmp_path / "pyproject.toml").write_text(text)

    with pytest.raises(PerfsuiteError, match=message):
        settings.load(tmp_path)
