"""`pack --labels` reads a list as its author meant it, or names what is unclear."""

from pathlib import Path

import pytest

LISTS = {
    "csv": "file,label\nsub/a b.png,cat\n고양이.png,big dog\n",
    "excel": (
        "\ufeffOur photos\r\n\r\nNo;Class;Path\r\n1;cat;SUB\\a b.PNG\r\n;;\r\n2;big "
        "dog;고양이.png\r\n"
    ),
    "ids": "id\tbreed\na b\tcat\n고양이\tbig dog\n",
    "lines": "./sub/a b.png cat\n/data/i/고양이.png  big dog\n",
    "pandas": ',file,width,label\n0,"sub/a b.png",16,cat\n1,고양이.png,16,big dog\n',
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("text", LISTS.values(), ids=LISTS)
def test_lists_as_people_save_them(pack, save, column, text, encoding):
    save("i/sub/a b.png"), save("i/고양이.png")
    Path("list").write_bytes(
        (text if encoding == "utf-8" else text.lstrip("\ufeff")).encode(encoding)
    )

    found = pack("--labels", "list")

    assert (found["classes"], column(found, "label")) == (
        ["big dog", "cat"],
        {"sub/a b.png": 1, "고양이.png": 0},
    )


def test_row_numbers_are_not_taken_for_the_images(pack, save, column):
    save("i/0.png"), save("i/1.png")
    Path("list").write_text(",id,whale_id,is_valid\n0,1,a,False\n1,0,b,True")

    found = pack("--labels", "list")

    assert (column(found, "label"), found["splits"]) == (
        {"1.png": 0, "0.png": 1},
        {"train": 1, "val": 1},
    )


def test_a_list_keeps_its_numbers_and_gives_the_splits(pack, save, column):
    save("i/0.png"), save("i/1.png"), save("i/2.png")
    Path("list").write_text("label,image,split\n1,0.png,train\n0,1.png,Train\n7,2.png,test")

    found = pack("--labels", "list")

    assert (column(found, "label"), found["splits"]) == (
        {"0.png": 1, "1.png": 0, "2.png": 7},
        {"train": 2, "test": 1},
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a.png,1", "does not list it"),
        ("a.png,1\nb.png,2\nc.png,3", "line 3 has 'c.png'"),
        ("a.png,1\nb.png,", "empty cell"),
        ("a.png,1\nb.png,2\na.png,2", "disagree"),
        ("a.png,0.5\nb.png,2", "no class"),
        ("a.png,16 0\nb.png,2", "several classes"),
        ("a.png,NA\nb.png,2", "empty cell"),
        ("file,cat,dog\na.png,1,0\nb.png,0,1", "--label-column"),
        ("file,x,y\na.png,1,5\nb.png,2,5", "--label-column"),
        ("file,url,place_id\na.png,u,5\nb.png,v,5", "--label-column"),
        ("file,age,sex\na.png,1,f\nb.png,2,f", "--label-column"),
        ("a.png,b.png\nb.png,a.png", "--targets"),
        ("x.png,1", "no row"),
    ],
)
def test_a_list_that_cannot_be_trusted_is_refused(pack, save, text, words):
    save("i/a.png"), save("i/b.png")
    Path("list").write_text(text)

    assert words in pack("--labels", "list")


@pytest.fixture
def labelled(save):
    def run(labels, header="file;label"):
        """One image for each label, and a list that has a header."""
        for number in range(len(labels)):
            save(f"i/{number}.png")
        rows = (f"{number}.png;{label}" for number, label in enumerate(labels))
        Path("list").write_text("\n".join([header, *rows]), encoding="utf-8")
        return "--labels", "list"

    return run


NO_VALUES = "#DIV/0! #NV #ЗНАЧ! #¡VALOR! #¿NOMBRE? #YOK #NENÍ_K_DISPOZICI #### Err:502 Fehler:511"
NO_VALUES += " ? ?? \uff1f - -- \u2014 . N/A n.a. nan -NaN <NA> NULL \\N"
NO_NUMBERS = "None unknown inf TRUE k.A. s/o 1? =B2 1/2/2024 -1.#IND (leer) * #wert 없음"


@pytest.mark.parametrize(
    ("cells", "others"),
    [(NO_VALUES, "cat dog"), (f"{NO_VALUES} {NO_NUMBERS}", "0 1")],
    ids=["among_words", "among_numbers"],
)
def test_a_cell_that_is_no_class_is_named(pack, unwrapped, labelled, cells, others):
    for cell in cells.split():
        refusal = pack(*labelled([cell, *others.split()]))

        assert f"line 2 of list has {cell!r} in column 2 (label)" in unwrapped(refusal)


def test_a_lone_word_among_many_numbers_is_named_and_can_be_left_out(pack, unwrapped, labelled):
    words = labelled([*"0101010101", "l"])

    assert "line 12 of list has 'l' in column 2 (label), among numbers" in unwrapped(pack(*words))
    found = pack(*words, "--skip-bad")
    assert (found["classes"], found["left_out"]) == (["0", "1"], ["10.png"])


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ("#N/A #N/A #N/A", "'#N/A' in column 2"),
        ("#DIV/0! #REF! ? - 1", "'-' in column 2"),
        ("1 5E-01", "line 3 of list has '0.5' in column 2"),
        ("0 1 1,0", "several classes"),
        ("999 1.000", "thousands or decimals"),
        ("1,000 5,000", "thousands or decimals"),
        ("7 1.23457E+11", "has rounded"),
    ],
)
def test_numbers_that_are_unclear_are_refused(pack, unwrapped, labelled, cells, words):
    assert words in unwrapped(pack(*labelled(cells.split())))


@pytest.mark.parametrize("cell", ["#REF!", "train.", "**train**"])
def test_an_error_or_a_slip_is_no_split(pack, unwrapped, labelled, cell):
    words = labelled(["cat;train", "dog;train", f"cat;{cell}"], "file;label;split")

    assert f"line 4 of list has {cell!r} in column 3 (split)" in unwrapped(pack(*words))


def test_names_that_look_alike_are_one_name(pack, labelled):
    cells = ["é;val", "é;val", "e\u0301;\uff56\uff41\uff4c", "é\u200b;val\0"]

    found = pack(*labelled(cells, "file;label;split"))

    assert (found["classes"], found["splits"]) == (["é"], {"val": 4})


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("0 1 \uff11 1E+00 1.0 +1 1e0 1,00 '1 \u0661 1\u200b", [0] + [1] * 10),
        ("\uff12 \uff11\uff10 1.2E+01 \u22121", [2, 10, 12, -1]),
        ("0,0 2,0 10,0", [0, 2, 10]),
        ("1 1.0 cat dog owl", [0, 0, 1, 2, 3]),
    ],
)
def test_a_number_means_what_it_spells(pack, column, labelled, cells, labels):
    found = column(pack(*labelled(cells.split())), "label")

    assert [found[f"{number}.png"] for number in range(len(labels))] == labels


@pytest.mark.parametrize(
    "cells",
    [
        "0 1 2 other",
        "1 2 3 4a 60+",
        "0 1 2 + - / ? #",
        "cat none unknown St.Bernard C#",
        "#FFF #00FF00 #cat",
        "007 008 3E2 3F2 300",
    ],
)
def test_words_and_sensible_mixes_are_classes(pack, labelled, cells):
    rows = pack(*labelled(cells.split()))["rows"]

    assert [rows[f"{n}.png"]["class"].decode() for n in range(len(rows))] == cells.split()
    assert len({row["label"] for row in rows.values()}) == len(rows)
