"""`perfsuite calibrate`."""

from typing import Annotated

import typer

from perfsuite.cli import options
from perfsuite.studies import calibration


def calibrate(
    context: typer.Context,
    runs: Annotated[int, typer.Option(min=1, help="Comparisons of unchanged code.")] = 5,
    python: options.Python = None,
    limit: options.Limit = None,
    budget: options.Budget = None,
    json: options.Json = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
    junit: options.Junit = None,
    bencher: options.Bencher = None,
    action_benchmark: options.ActionBenchmark = None,
) -> None:
    """Count false alarms on this runner, and find the limits that its noise allows."""
    outputs = options.Outputs(json, markdown, html, junit, bencher, action_benchmark)
    outputs.spare_project()
    with options.request(context, python=python, limit=limit, budget=budget) as request:
        result = calibration.calibrate(request, runs)
    outputs.deliver(result)
