"""`perfsuite check`. TensorFlow is imported only once a command runs."""

import re
from pathlib import Path
from typing import Annotated

import typer

from perfsuite.cli import inspecting, options
from perfsuite.errors import PerfsuiteError
from perfsuite.report import surveys

app = typer.Typer(no_args_is_help=True, help="Check your own files. Exit 1 on a fault.")


def _classes(words: str) -> set[int]:
    if not re.fullmatch(r"\d{1,8}(-\d{1,5})?( *, *\d{1,8}(-\d{1,5})?)*", words):
        raise PerfsuiteError(f"--classes {words} is neither a count, as in 21, nor ids: 0-20,255")
    if words.isdecimal():
        return set(range(min(int(words), 2**16)))
    ranges = [part.split("-") for part in words.split(",")]
    return {one for ends in ranges for one in range(int(ends[0]), int(ends[-1]) + 1)}


@app.command()
def images(
    folder: Path,
    masks: Annotated[Path | None, typer.Option(metavar="DIR", help="The images' masks.")] = None,
    classes: Annotated[
        str | None, typer.Option(metavar="IDS", help="The masks' ids: a count, or as in 0-20,255.")
    ] = None,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Name images that are damaged, misnamed, or decoded differently by TensorFlow and OpenCV."""
    outputs, allowed = options.Outputs(json, html=html), _classes(classes) if classes else None
    outputs.spare(filter(None, [folder, masks]))
    if classes and not masks:
        raise PerfsuiteError("--classes describes masks; add --masks")
    with inspecting.progress() as tick:
        from perfsuite.checks.image_folders import check_images

        found = check_images(folder, masks, allowed, tick)
    inspecting.deliver(outputs, found, surveys.inspection(found))


@app.command()
def records(
    paths: Annotated[list[Path], typer.Argument(help="Shards, folders or quoted patterns.")],
    expect: Annotated[int | None, typer.Option(min=0, help="The number of records.")] = None,
    decode: Annotated[bool, typer.Option(help="Decode the images in them.")] = True,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Verify TFRecord files: checksums, counts, schemas and images."""
    outputs = options.Outputs(json, html=html)
    outputs.spare(paths)
    with inspecting.progress() as tick:
        from perfsuite.checks.records import check_records

        found = check_records(paths, expect, tick, decode=decode)
    inspecting.deliver(outputs, found, surveys.inspection(found))


@app.command()
def checkpoint(
    path: Annotated[Path, typer.Argument(help="A prefix, an .index file or a folder.")],
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Find file lists and input state that restoring a checkpoint would bring back."""
    outputs = options.Outputs(json, html=html)
    outputs.spare([path])
    with inspecting.progress() as tick:
        from perfsuite.checks.checkpoint_files import check_checkpoint

        found = check_checkpoint(path, tick)
    inspecting.deliver(outputs, found, surveys.inspection(found))


@app.command()
def split(
    paths: Annotated[
        list[Path], typer.Argument(help="Each a folder, a shard or a quoted pattern.")
    ],
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Find images that splits share: exact, re-encoded or resized."""
    outputs = options.Outputs(json, html=html)
    outputs.spare(paths)
    with inspecting.progress() as tick:
        from perfsuite.checks.shared_images import check_split

        found = check_split(paths, tick)
    inspecting.deliver(outputs, found, surveys.inspection(found))
