"""`perfsuite pack`."""

from typing import Annotated

import typer

from perfsuite import settings
from perfsuite.cli import inspecting, options
from perfsuite.errors import PerfsuiteError
from perfsuite.report import surveys
from perfsuite.results import manifest


def pack(
    images: Annotated[str, typer.Argument(help="A folder or URL. Its folders are the classes.")],
    out: Annotated[str, typer.Argument(help="The folder or URL for the shards.")],
    masks: inspecting.Masks = None,
    metadata: inspecting.Metadata = None,
    encoding: Annotated[
        str,
        typer.Option(metavar="NAME", help="png, original, raw, gzip, zlib, webp, or lossy jpeg."),
    ] = "png",
    shards: Annotated[
        int | None, typer.Option(min=1, max=99_999, help="Default: one for about 128 MiB.")
    ] = None,
    prefix: Annotated[str, typer.Option(metavar="NAME", help="The shards' names.")] = "data",
    seed: Annotated[int, typer.Option(help="Of the shuffle.")] = 0,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Leave out what is unpaired or cannot be read.")
    ] = False,
    patient_details: Annotated[
        bool, typer.Option("--patient-details", help="Keep each DICOM file's whole header.")
    ] = False,
    scheduler: inspecting.Scheduler = None,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Write a folder as TFRecord shards, and prove that they hold it. Exit 1 on a bad file."""
    outputs = options.Outputs(json, html=html)
    with inspecting.working([images, masks, metadata], outputs, scheduler) as (tick, workers):
        from perfsuite.packing import pack as packing
        from perfsuite.packing.plan import Folders
        from perfsuite.packing.records import ENCODINGS, Options
        from perfsuite.readers import storage

        for output in filter(None, (json, html)):
            if storage.is_within(str(output), out):
                raise PerfsuiteError(f"{output} is within {out}; give the output another place")
        where = Folders(
            storage.tidy(images), masks and storage.tidy(masks), metadata and storage.tidy(metadata)
        )
        chosen = Options(settings.choice(encoding, ENCODINGS), patient_details)
        request = packing.Request(where, storage.tidy(out), chosen, shards, prefix, seed, skip_bad)
        packed = packing.pack(request, workers, tick)
    sheet = surveys.packed(packed, out)
    formats = options.sheet_renderers(sheet, ()) | {"json": lambda: manifest.dumps_result(packed)}
    outputs.finish(formats, sheet.lines(inspecting.MAX_ROWS), 0 if packed.manifest else 1)
