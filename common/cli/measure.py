"""The `measure` command."""

from collections import Counter
from typing import Any

import click

from common.cli import options
from common.cli.job_options import add_job_options, print_job_summary
from common.models.method import Method
from common.workflows import measure as workflow

STATUS_PHRASES = {
    "no mask": "without a mask",
    "not registered": "not registered",
    "rejected": "rejected",
    "unverified": "unverified",
    "error": "in error",
}


@click.command()
@click.argument("visits", type=options.PATH)
@click.option(
    "--review", type=options.PATH, metavar="FILE", help="A table of verdicts: folder, verdict."
)
@options.frame_option
@options.rescale_option
@add_job_options
@click.pass_obj
def measure(method: Method, /, **arguments: Any) -> None:
    """Measure lesions' areas and growth over each eye's visits.

    VISITS is the table of series, with a mask column and optionally mm_per_px. Runs or resumes that
    series, then writes areas.csv, growth.csv and pictures.
    """
    rows = workflow.measure(method, **arguments).results
    counts = Counter(row["measurement"] for row in rows)
    phrases = [
        f"{counts[status]} {text}" for status, text in STATUS_PHRASES.items() if counts[status]
    ]
    summary = ", ".join([f"{counts['measured']} measured", *phrases])
    click.echo(f"{summary}; see {arguments['output'] / 'growth.csv'}")
    print_job_summary(rows, arguments["output"], other_errors=counts["error"])
