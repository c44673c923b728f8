"""`perfsuite explain`."""

from pathlib import Path
from typing import Annotated

import typer

from perfsuite import units
from perfsuite.cli import options
from perfsuite.report import explanation as report
from perfsuite.report import html as page
from perfsuite.report import markdown as markup
from perfsuite.results import explanation
from perfsuite.studies import explaining


def explain(
    context: typer.Context,
    script: Annotated[Path, typer.Argument(help="The Python script to run.")],
    python: Annotated[
        str | None, typer.Option(metavar="EXE", help="Run the script with this interpreter.")
    ] = None,
    budget: Annotated[
        float | None,
        options.parsed(units.duration, "2m", "Stop the script after this long, and explain it."),
    ] = None,
    json: options.Json = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
) -> None:
    """Run a script, and say why it is slow and what would fix it. It exits 1 on a finding."""
    outputs, arguments = options.Outputs(json, markdown, html), options.pytest_args(context)
    outputs.spare([script])
    outputs.spare_project()
    found = explaining.explain(script, arguments, python, budget)
    formats = {
        "json": lambda: explanation.dumps(found),
        "markdown": lambda: markup.render_sheet(report.sheet(found)),
        "html": lambda: page.render_explanation(found),
    }
    outputs.finish(formats, report.lines(found), found.exit_code)
