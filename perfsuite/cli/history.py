"""`perfsuite history`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from perfsuite import units
from perfsuite.checkout import notes
from perfsuite.checkout.git import Repository
from perfsuite.cli import options
from perfsuite.errors import PerfsuiteError
from perfsuite.gate.request import Execution, Judging
from perfsuite.report import exports
from perfsuite.report import history as report
from perfsuite.report import html as page
from perfsuite.results import history as results
from perfsuite.studies.history import study, walk

MAX_ROWS = 40


def history(
    context: typer.Context,
    commits: Annotated[str, typer.Argument(metavar="A..B", help="B is HEAD by default.")],
    reference: Annotated[
        str | None, typer.Option(metavar="REV", help="What ratios are to. Default: A.")
    ] = None,
    fetch: Annotated[bool, typer.Option("--fetch", help="First get the remote's points.")] = False,
    push: Annotated[bool, typer.Option("--push", help="Fetch, and then push the points.")] = False,
    remote: Annotated[str, typer.Option(metavar="NAME", help="For those two.")] = "origin",
    retry: Annotated[
        bool, typer.Option("--retry", help="Try again what could not be run.")
    ] = False,
    stop_after: Annotated[
        float | None, options.parsed(units.duration, "2h", "Start no comparison after this time.")
    ] = None,
    python: options.Python = None,
    limit: options.Limit = None,
    budget: options.Budget = None,
    timeout: options.Timeout = None,
    setup: options.Setup = None,
    everything: options.Everything = False,
    commands: options.Commands = None,
    debug: options.Debug = False,
    json: options.Json = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
    bencher: options.Bencher = None,
    action_benchmark: options.ActionBenchmark = None,
) -> None:
    """Measure each commit against a reference, and find steps and creep. Points go in git notes."""
    outputs = options.Outputs(json, markdown, html, None, bencher, action_benchmark)
    outputs.spare_project()
    repository = Repository.around(Path.cwd())
    if fetch or push:
        notes.fetch(repository, remote)
    execution = Execution(python=python, budget=budget, timeout=timeout, setup=setup)
    judging = Judging(limit=limit, all=everything)
    with options.request(context, execution, judging, commands, debug=debug) as request:
        found = study.history(
            request, commits, walk.Options(reference, retry, stop_after or math.inf)
        )
    try:
        if push:
            notes.push(repository, remote)
    except PerfsuiteError as error:
        found = replace(
            found, exit_code=2, problems=[*found.problems, " ".join(str(error).split())]
        )
    sheet = report.sheet(found)
    formats = options.sheet_renderers(sheet, exports.of_history(found)) | {
        "json": lambda: results.dumps(found),
        "html": lambda: page.render_history(found, sheet),
    }
    outputs.finish(formats, sheet.lines(MAX_ROWS), found.exit_code)
