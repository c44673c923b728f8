"""`perfsuite model`."""

from pathlib import Path
from typing import Annotated

import typer

from perfsuite.cli import inspecting, options
from perfsuite.report import surveys


def model(
    path: Annotated[str, typer.Argument(help="A .keras or .h5 file, or a SavedModel folder.")],
    shape: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]HxWxC", help="An input's size, without the batch."),
    ] = None,
    batch: Annotated[
        list[int] | None, typer.Option(min=1, help="A batch size. Default: 1, 8 and 32.")
    ] = None,
    imports: Annotated[
        list[str] | None,
        typer.Option("--import", metavar="MODULE", help="A module or .py file with custom layers."),
    ] = None,
    unsafe: Annotated[
        bool, typer.Option("--unsafe", help="Turn safe mode off, and run code in the file.")
    ] = False,
    budget: options.SurveyBudget = None,
    json: options.Json = None,
    html: options.Html = None,
    bencher: options.Bencher = None,
    action_benchmark: options.ActionBenchmark = None,
) -> None:
    """Time each way of calling a saved model, and recommend one."""
    outputs = options.Outputs(json, None, html, None, bencher, action_benchmark)
    outputs.spare(map(Path, [path, *(imports or ())]))
    with inspecting.progress() as tick:
        from perfsuite.surveys.model import survey

        found = survey(
            path,
            tick,
            budget=budget or options.SURVEY_SECONDS,
            sizes=batch or (1, 8, 32),
            shapes=shape or (),
            imports=imports or (),
            safe=not unsafe,
        )
    inspecting.deliver(outputs, found, surveys.model(found))
