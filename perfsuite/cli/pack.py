"""`perfsuite pack`."""

from typing import Annotated

import typer

from perfsuite import settings
from perfsuite.cli import inspecting, options
from perfsuite.errors import PerfsuiteError
from perfsuite.readers import storage
from perfsuite.report import surveys
from perfsuite.results import manifest


def pack(
    images: Annotated[
        str, typer.Argument(help="A folder or URL. Its folders are the splits or the classes.")
    ],
    out: Annotated[str, typer.Argument(help="The folder or URL for the shards.")],
    masks: inspecting.Masks = None,
    targets: Annotated[
        str | None, typer.Option(metavar="DIR", help="An image for each image, as in denoising.")
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="A CSV, or lines of `path label`. It may pair the files."
        ),
    ] = None,
    label_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The column of --labels to use, by name or number."),
    ] = None,
    drawn_on: Annotated[
        str | None,
        typer.Option(
            metavar="upright|stored",
            help="How a photo with an EXIF turn lay when its mask was drawn.",
        ),
    ] = None,
    metadata: inspecting.Metadata = None,
    slices: Annotated[
        bool, typer.Option("--slices", help="Pack each DICOM file by itself, and make no volumes.")
    ] = False,
    encoding: Annotated[
        str,
        typer.Option(metavar="NAME", help="original, png, raw, gzip, zlib, webp, or lossy jpeg."),
    ] = "original",
    shards: Annotated[
        int | None, typer.Option(min=1, max=99_999, help="Default: one for about 128 MiB.")
    ] = None,
    prefix: Annotated[str, typer.Option(metavar="NAME", help="The shards' names.")] = "data",
    seed: Annotated[int, typer.Option(help="Of the shuffle.")] = 0,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Leave out what is unpaired or cannot be read.")
    ] = False,
    patient_details: Annotated[
        bool,
        typer.Option(
            "--patient-details", help="Keep DICOM headers, and allow files that name the patient."
        ),
    ] = False,
    scheduler: inspecting.Scheduler = None,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Write a folder as TFRecord shards, and prove that they hold it. Exit 1 on a bad file."""
    outputs = options.Outputs(json, html=html)
    if masks and targets:
        raise PerfsuiteError("a record has one target; give --masks or --targets")
    if label_column and not labels:
        raise PerfsuiteError("--label-column names a column of a list; add --labels")
    images, out = storage.tidy(images), storage.tidy(out)
    others = [path and storage.tidy(path) for path in (masks, metadata, targets, labels)]
    with inspecting.working([images, *others], outputs, scheduler) as (tick, workers):
        from perfsuite.packing import pack as packing
        from perfsuite.packing.items import Folders
        from perfsuite.packing.records import DRAWN_ON, ENCODINGS, Options

        for output in filter(None, (json, html)):
            if storage.is_within(str(output), out):
                raise PerfsuiteError(f"{output} is within {out}; give the output another place")
        where = Folders(
            images, others[0], others[1], others[2], others[3], label_column, not slices
        )
        chosen = Options(
            settings.choice(encoding, ENCODINGS),
            patient_details,
            drawn_on and settings.choice(drawn_on, DRAWN_ON),
        )
        request = packing.Request(where, out, chosen, shards, prefix, seed, skip_bad)
        packed = packing.pack(request, workers, tick)
    sheet = surveys.packed(packed, out)
    formats = options.sheet_renderers(sheet, ()) | {"json": lambda: manifest.dumps_result(packed)}
    outputs.finish(formats, sheet.lines(inspecting.MAX_ROWS), 0 if packed.manifest else 1)
