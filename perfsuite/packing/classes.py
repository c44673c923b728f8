"""Splits and classes: from the folders that an image lies in, and from names to numbers."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from perfsuite.errors import PerfsuiteError
from perfsuite.formats.schema import NO_LABEL
from perfsuite.readers import folders, pairing, storage

MOST_NUMBERED = 100_000
"""Up to this number, a class's place in the list is its label, even where numbers are left out."""
_SPLITS = {
    "train": r"train(ing)?(val)?",
    "val": r"val(id(ation)?)?|dev|eval(uation)?",
    "test": r"test(ing)?|holdout",
}


@dataclass(frozen=True, slots=True)
class Place:
    split: str = ""
    name: str = ""
    """Of its class."""


def kind_of_split(name: str) -> str | None:
    """As `Training`, `val2017`, `seg_test` and `test_set` are."""
    around = r"(?i)(\w+[-_ ])?({})([-_ ]?(set|data|images?|imgs?|\d+))*"
    return next(
        (kind for kind in _SPLITS if re.fullmatch(around.format(_SPLITS[kind]), name)), None
    )


def in_order(splits: Iterable[str]) -> list[str]:
    """The one for training comes first."""
    return sorted(set(splits), key=lambda name: ([*_SPLITS, None].index(kind_of_split(name)), name))


def _are_splits(names: Collection[str]) -> bool:
    """Beside `train` and `test`, `extra` is one too. Among other names, `train` is a class."""
    kinds = set(map(kind_of_split, names))
    is_usual = {"train"} < kinds - {None} and 2 * sum(map(bool, map(kind_of_split, names))) >= len(
        names
    )
    return bool(kinds) and (None not in kinds or is_usual)


def _level_of_splits(paths: Collection[Sequence[str]]) -> int | None:
    """Splits hold the classes, or else each class holds the splits."""
    if _are_splits({path[0] for path in paths if path}):
        return 0
    return (
        1 if all(path[1:] for path in paths) and _are_splits({path[1] for path in paths}) else None
    )


def by_folder(names: Collection[str]) -> dict[str, Place]:
    """Folders that hold everything, or that are just called `images`, are passed over."""
    paths = {
        name: [part for part in name.split("/")[:-1] if not pairing.is_image_folder(part)]
        for name in names
    }
    while (
        all(path[1:] for path in paths.values())
        and len(tops := {path[0] for path in paths.values()}) == 1
    ):
        if kind_of_split(*tops):
            break
        paths = {name: path[1:] for name, path in paths.items()}
    level, places = _level_of_splits(paths.values()), {}
    for name, path in paths.items():
        split = path[level] if level is not None and path else ""
        places[name] = Place(split, next((part for part in path if part != split), ""))
    return places


def empty_folders(root: str, places: Mapping[str, Place]) -> set[str]:
    """Those beside the classes. They keep their numbers, so that labels agree with other sets'."""
    parents = {
        f"/{name}".partition(f"/{place.name}/")[0] for name, place in places.items() if place.name
    }
    return {
        pairing.within(path, folder)
        for folder in (storage.join(root, *parent.split("/")[1:]) for parent in parents)
        for name in storage.names_in(folder)
        if not folders.is_litter(name)
        and storage.kind(path := storage.join(folder, name)) == "folder"
        and all(map(folders.is_litter, storage.names_in(path)))
    }


def require_single(labels: Collection[str], path: str) -> None:
    """A list may hold measurements, or several classes in a cell, which no label can stand for."""
    for label in labels:
        if re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", label):
            raise PerfsuiteError(
                f"{path} has the label {label}, which is no class; name the column of classes with "
                "--label-column"
            )
        if len(parts := re.split(r" *[|;,] *| +", label)) > 1 and all(
            part in labels for part in parts
        ):
            raise PerfsuiteError(
                f"{path} gives an image several classes ({label}), and a record holds one; choose "
                "one for each"
            )


class Numbering:
    """Names that differ only in letter case are one class. Numbers stand for themselves."""

    def __init__(self, names: Collection[str]) -> None:
        spellings = {name.casefold(): name for name in sorted(names, reverse=True) if name}
        numbers = {
            name: int(found[1])
            for name in spellings
            if (found := re.fullmatch(r"([0-9]{1,18})(\.0+)?", name))
        }
        if len(numbers) < len(spellings):
            numbers = {
                name: n for n, name in enumerate(sorted(spellings, key=spellings.__getitem__))
            }
        self._numbers = numbers
        self._names = {numbers[name]: spellings[name] for name in sorted(spellings, reverse=True)}

    def label(self, name: str) -> int:
        return self._numbers.get(name.casefold(), NO_LABEL)

    def spelling(self, name: str) -> str:
        return self._names.get(self.label(name), "")

    @property
    def classes(self) -> list[str]:
        last = max(self._names, default=-1)
        return [
            self._names.get(n, "")
            for n in (range(last + 1) if last < MOST_NUMBERED else sorted(self._names))
        ]
