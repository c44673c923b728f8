"""Files on this machine, or behind an fsspec URL. A failure is an `OSError` either way."""

import contextvars
import errno
import glob as local_glob
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from perfsuite.errors import PerfsuiteError

BLOCK_BYTES = 2**23

working_folder = contextvars.ContextVar("working_folder", default="")
"""On a cluster's worker, the folder that the command's relative paths start from."""


def is_url(path: str) -> bool:
    return bool(re.match(r"[a-zA-Z][\w+]+(::\w+)*://", path))


def tidy(path: str | Path) -> str:
    return str(path).rstrip("/") if is_url(str(path)) else str(Path(path))


def join(folder: str, *names: str) -> str:
    return "/".join([folder, *names]) if is_url(folder) else str(Path(folder, *names))


def parent(path: str) -> str:
    return path.rpartition("/")[0] if is_url(path) else str(Path(path).parent)


def local(path: str) -> Path:
    return Path(working_folder.get(), path)


def identity(path: str) -> str:
    """Equal for two names of one file."""
    return path if is_url(path) else os.path.realpath(local(path))


def is_within(path: str, folder: str) -> bool:
    return f"{identity(path)}/".replace(os.sep, "/").startswith(
        identity(folder).replace(os.sep, "/").rstrip("/") + "/"
    )


@contextmanager
def _remote(url: str) -> Iterator[tuple[Any, str]]:
    """Each store's client raises errors of its own."""
    try:
        import fsspec

        system, path = fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise PerfsuiteError(
            f"cannot open {url} ({error}); install perfsuite's `remote` extra, or the fsspec "
            "package for this kind of URL"
        ) from None
    try:
        yield system, path
    except Exception as error:
        if isinstance(error, PerfsuiteError) or getattr(error, "strerror", None):
            raise
        code = errno.ENOENT if isinstance(error, FileNotFoundError) else errno.EIO
        raise OSError(code, f"{type(error).__name__}: {error}"[:200], url) from None


def kind(path: str) -> str:
    """`file`, `folder`, or nothing."""
    if not is_url(path):
        return "folder" if local(path).is_dir() else "file" * local(path).is_file()
    try:
        with _remote(path) as (system, name):
            return "folder" if system.info(name)["type"] == "directory" else "file"
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise PerfsuiteError(
            f"cannot reach {path} ({error.strerror}); check the URL and your credentials"
        ) from None


def stamp(path: str) -> tuple[int, str]:
    """Its size, and something that changes when it is written."""
    if not is_url(path):
        status = local(path).stat()
        return status.st_size, str(status.st_mtime_ns)
    with _remote(path) as (system, name):
        info = system.info(name)
        return info["size"], str(info.get("ETag") or info.get("etag") or info.get("mtime"))


def _as_urls(url: str, name: str, found: list[str]) -> list[str]:
    """fsspec lists names without the protocol."""
    start = url.removesuffix(name.lstrip("/"))
    return sorted(start + one.lstrip("/") for one in found)


def files_under(url: str) -> list[str]:
    with _remote(url) as (system, name):
        return _as_urls(url, name, [one for one in system.find(name) if not one.endswith("/")])


def glob(pattern: str) -> list[str]:
    """As TensorFlow's does, `*` matches hidden files too."""
    if not is_url(pattern):
        return sorted(local_glob.glob(pattern, include_hidden=True))  # noqa: PTH207
    with _remote(pattern) as (system, name):
        return _as_urls(pattern, name, system.glob(name))


def names_in(folder: str) -> set[str]:
    if kind(folder) != "folder":
        return set()
    if not is_url(folder):
        return {path.name for path in local(folder).iterdir()}
    with _remote(folder) as (system, name):
        return {one.rstrip("/").rpartition("/")[2] for one in system.ls(name, detail=False)}


@contextmanager
def reading(path: str) -> Iterator[BinaryIO]:
    if not is_url(path):
        with local(path).open("rb", buffering=2**16) as file:
            yield file
        return
    with _remote(path) as (system, name), system.open(name, "rb", block_size=BLOCK_BYTES) as file:
        yield file


def read(path: str, size: int | None = None) -> bytes:
    """All of it, or its first bytes."""
    if not is_url(path):
        with local(path).open("rb", buffering=0) as file:
            return file.readall() if size is None else file.read(size)
    with _remote(path) as (system, name):
        return bytes(
            system.cat_file(name, 0, size) if size and system.size(name) else system.cat_file(name)
        )


def put(file: Path, path: str) -> None:
    """Move a whole local file to `path`, where it appears at once. A file there is replaced."""
    if not is_url(path):
        file.replace(local(path))
        return
    with _remote(path) as (system, name):
        system.makedirs(name.rpartition("/")[0], exist_ok=True)
        system.put_file(str(file), name)


def rename(source: str, target: str) -> None:
    if kind(target):
        raise FileExistsError(errno.EEXIST, "it exists already", target)
    if not is_url(source):
        local(source).rename(local(target))
        return
    with _remote(source) as (system, name), _remote(target) as (_, other):
        system.mv(name, other)


def remove_folder(folder: str) -> None:
    if not is_url(folder):
        shutil.rmtree(local(folder), ignore_errors=True)
    elif kind(folder):
        with _remote(folder) as (system, name):
            system.rm(name, recursive=True)
