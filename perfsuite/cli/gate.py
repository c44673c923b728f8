"""`perfsuite gate`."""

from typing import Annotated

import typer

from perfsuite.cli import options
from perfsuite.studies import creep

Python = Annotated[str | None, typer.Option(metavar="EXE", help="That side's interpreter.")]


def gate(
    context: typer.Context,
    base: Annotated[
        str | None,
        typer.Argument(help="A revision. Default: the merge base with the default branch."),
    ] = None,
    head: Annotated[
        str | None, typer.Option(metavar="REV", help="Default: the working tree.")
    ] = None,
    python: options.Python = None,
    base_python: Python = None,
    head_python: Python = None,
    limit: options.Limit = None,
    budget: options.Budget = None,
    timeout: options.Timeout = None,
    setup: options.Setup = None,
    everything: options.Everything = False,
    strict: options.Strict = False,
    shard: options.ShardOption = None,
    verbose: options.Verbose = False,
    json: options.Json = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
    junit: options.Junit = None,
    bencher: options.Bencher = None,
    action_benchmark: options.ActionBenchmark = None,
) -> None:
    """Compare two revisions. Exit 1 on a regression or a broken test, 2 if nothing can be said."""
    outputs = options.Outputs(json, markdown, html, junit, bencher, action_benchmark)
    outputs.spare_project()
    with options.request(
        context,
        base=base,
        head=head,
        python=python,
        base_python=base_python,
        head_python=head_python,
        limit=limit,
        budget=budget,
        timeout=timeout,
        setup=setup,
        all=everything,
        strict=strict,
        shard=shard,
    ) as request:
        result = creep.gate(request)
    outputs.deliver(result, verbose=verbose)
