"""`perfsuite model`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from perfsuite.cli import inspecting, options
from perfsuite.errors import PerfsuiteError
from perfsuite.readers import storage
from perfsuite.report import surveys


def model(
    paths: Annotated[
        list[str],
        typer.Argument(help=".keras, .h5, .tflite or .onnx files, or SavedModel folders."),
    ],
    shape: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]HxWxC", help="An input's size, without the batch."),
    ] = None,
    batch: Annotated[
        list[int] | None, typer.Option(min=1, help="A batch size. Default: 1, 8 and 32.")
    ] = None,
    images: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Real images, on which several files must agree."),
    ] = None,
    pixel_range: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="What black and white are to the model.")
    ] = None,
    imports: Annotated[
        list[str] | None,
        typer.Option("--import", metavar="MODULE", help="A module or .py file with custom layers."),
    ] = None,
    unsafe: Annotated[
        bool, typer.Option("--unsafe", help="Turn safe mode off, and run whatever is in the file.")
    ] = False,
    budget: options.SurveyBudget = None,
    json: options.Json = None,
    html: options.Html = None,
    bencher: options.Bencher = None,
    action_benchmark: options.ActionBenchmark = None,
) -> None:
    """Time each way of calling a saved model, and recommend one. Rank several models."""
    outputs = options.Outputs(json, None, html, None, bencher, action_benchmark)
    outputs.spare(map(Path, [*paths, *(imports or ()), *filter(None, [images])]))
    if pixel_range and not images:
        raise PerfsuiteError("--pixel-range describes images; add --images")
    how: dict[str, Any] = {
        "budget": budget or options.SURVEY_SECONDS,
        "sizes": batch or (1, 8, 32),
        "shapes": shape or (),
        "imports": imports or (),
        "safe": not unsafe,
        "images": images and storage.tidy(images),
        "pixel_range": pixel_range,
    }
    if len(paths := list(dict.fromkeys(paths))) > 1:
        with inspecting.progress() as tick:
            from perfsuite.surveys.model_comparison import compare

            compared = compare(paths, tick, **how)
        inspecting.deliver(outputs, compared, surveys.models(compared))
    with inspecting.progress() as tick:
        from perfsuite.surveys.model import survey

        found = survey(paths[0], tick, **how)
    inspecting.deliver(outputs, found, surveys.model(found))
