"""`perfsuite upgrade`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from perfsuite.cli import options
from perfsuite.gate.request import Request
from perfsuite.report.progress import Progress
from perfsuite.studies import upgrades


def upgrade(
    context: typer.Context,
    requirements: Annotated[list[str], typer.Argument(help="As in tensorflow==2.20.0, or keras.")],
    python: Annotated[
        str | None, typer.Option(metavar="EXE", help="The environment to start from.")
    ] = None,
    limit: options.Limit = None,
    budget: options.Budget = None,
    timeout: options.Timeout = None,
    strict: options.Strict = False,
    verbose: options.Verbose = False,
    json: options.Json = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
    junit: options.Junit = None,
    bencher: options.Bencher = None,
    action_benchmark: options.ActionBenchmark = None,
) -> None:
    """Compare the working tree before and after an upgrade, and name the package at fault."""
    outputs = options.Outputs(json, markdown, html, junit, bencher, action_benchmark)
    outputs.spare_project()
    with Progress(sys.stderr) as progress:
        request = Request(
            folder=Path.cwd(),
            limit=limit,
            budget=budget,
            timeout=timeout,
            strict=strict,
            pytest_args=options.pytest_args(context),
            show=progress,
        )
        result = upgrades.upgrade(request, requirements, python)
    outputs.deliver(result, verbose=verbose)
