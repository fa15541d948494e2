"""The `batch` command."""

from typing import Any

import click

from common.cli import options
from common.cli.job_options import add_job_options, print_job_summary
from common.models.method import Method
from common.workflows import batch as workflow


@click.command()
@click.argument("pairs", type=options.PATH)
@add_job_options
@click.pass_obj
def batch(method: Method, /, **arguments: Any) -> None:
    """Register every pair of a table.

    PAIRS has the columns fixed and moving, and optionally pair. Writes a directory for each pair,
    results.csv and report.html.
    """
    print_job_summary(workflow.batch(method, **arguments), arguments["output"])
