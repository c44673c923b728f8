"""`perfsuite rank`."""

from typing import Annotated

import typer

from perfsuite import units
from perfsuite.cli import options
from perfsuite.gate.request import Execution, Judging
from perfsuite.report import exports
from perfsuite.report import html as page
from perfsuite.report import ranking as report
from perfsuite.results import ranking
from perfsuite.studies.rank import study
from perfsuite.suite import findings


def rank(
    context: typer.Context,
    group_by: Annotated[
        list[str] | None,
        typer.Option(metavar="PARAMETER", help="Rank within each value of a test parameter."),
    ] = None,
    python: options.Python = None,
    limit: Annotated[
        float | None, options.parsed(units.percentage, "5%", "A smaller difference is a tie.")
    ] = None,
    budget: options.Budget = None,
    timeout: options.Timeout = None,
    commands: options.Commands = None,
    debug: options.Debug = False,
    json: options.Json = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
    bencher: options.Bencher = None,
    action_benchmark: options.ActionBenchmark = None,
) -> None:
    """Rank the benchmarks of each group against each other. Exit 1 if one fails."""
    outputs = options.Outputs(json, markdown, html, None, bencher, action_benchmark)
    outputs.spare_project()
    execution = Execution(python=python, budget=budget, timeout=timeout)
    judging = Judging(limit=limit)
    with options.request(context, execution, judging, commands, debug=debug) as request:
        found = study.rank(request, [name.removeprefix("param:") for name in group_by or ()])
    sheet = report.sheet(found, [] if group_by else findings.of_ranking(found))
    formats = options.sheet_renderers(sheet, exports.of_ranking(found)) | {
        "json": lambda: ranking.dumps(found),
        "html": lambda: page.render_ranking(found, sheet),
    }
    outputs.finish(formats, sheet.lines(), found.exit_code)
