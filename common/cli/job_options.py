"""The options and the summary line that `batch`, `series` and `measure` share."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from common.cli import options
from common.types import Row


def add_job_options(command: Any) -> Any:
    decorators = (
        options.make_output_option(
            "DIR", "Directory for the results. Run again to do only what is missing."
        ),
        options.add_network_options,
        click.option("--no-images", is_flag=True, help="Write transforms and metrics only."),
        options.workers_option,
        click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster."),
        options.overwrite_option,
    )
    for option in reversed(decorators):
        command = option(command)
    return command


def print_job_summary(rows: list[Row], output: Path, *, other_errors: int = 0) -> None:
    counts = Counter(row["status"] for row in rows)
    unverified = f"{counts['unverified']} unverified, " if counts["unverified"] else ""
    errors = f"{counts['error']} {'error' if counts['error'] == 1 else 'errors'}"
    click.echo(
        f"{counts['registered']} registered, {unverified}{counts['refused']} refused, {errors}; "
        f"see {output / 'report.html'}"
    )
    options.exit_with_status(errors=counts["error"] + other_errors, refused=counts["refused"])
