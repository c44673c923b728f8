"""`perfsuite codecs`."""

from pathlib import Path
from typing import Annotated

import typer

from perfsuite.cli import inspecting, options
from perfsuite.report import surveys


def codecs(
    folder: Path,
    lossy: Annotated[bool, typer.Option("--lossy", help="Allow recommending JPEG.")] = False,
    disk_speed: Annotated[
        int, typer.Option(min=1, metavar="MB/S", help="Of the storage that training reads.")
    ] = 200,
    budget: options.SurveyBudget = None,
    json: options.Json = None,
    html: options.Html = None,
    bencher: options.Bencher = None,
    action_benchmark: options.ActionBenchmark = None,
) -> None:
    """Measure each TFRecord encoding on a sample of a folder's images, and recommend one."""
    outputs = options.Outputs(json, None, html, None, bencher, action_benchmark)
    outputs.spare([folder])
    with inspecting.progress() as tick:
        from perfsuite.surveys.codecs import survey

        seconds = budget or options.SURVEY_SECONDS
        found = survey(folder, tick, budget=seconds, speed=disk_speed * 1e6, lossy=lossy)
    inspecting.deliver(outputs, found, surveys.codecs(found))
