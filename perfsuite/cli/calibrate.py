"""`perfsuite calibrate`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from perfsuite.cli import options
from perfsuite.gate.request import Request
from perfsuite.report.progress import Progress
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
    with Progress(sys.stderr) as progress:
        request = Request(
            folder=Path.cwd(),
            python=python,
            limit=limit,
            budget=budget,
            pytest_args=options.pytest_args(context),
            show=progress,
        )
        result = calibration.calibrate(request, runs)
    outputs.deliver(result)
