"""The `series` command."""

from typing import Any

import click

from common.cli import options
from common.cli.job_options import add_job_options, print_job_summary
from common.models.method import Method
from common.workflows import series as workflow


@click.command()
@click.argument("images", nargs=-1, required=True, type=options.PATH)
@add_job_options
@click.pass_obj
def series(method: Method, /, **arguments: Any) -> None:
    """Align every visit of an eye to its reference image.

    IMAGES is one eye's files in order, or one table with the columns eye (or patient and
    laterality), image and date. Writes a directory for each visit, shared.png for each eye,
    results.csv and report.html.
    """
    print_job_summary(workflow.series(method, **arguments), arguments["output"])
