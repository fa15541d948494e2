"""The `evaluate` command."""

from typing import Any

import click

from common.cli import options
from common.models.method import Method
from common.workflows import evaluate as workflow

SUMMARY_COLUMNS = {
    "pairs": ("pairs", "d"),
    "refused": ("refused", "d"),
    "auc": ("AUC", ".3f"),
    "mean_error_px": ("error px", ".2f"),
    "global_error_px": ("global px", ".2f"),
    "folded": ("folded", ".2%"),
    "dice": ("Dice", ".3f"),
}


@click.command()
@click.argument("data", type=options.PATH)
@options.make_output_option("DIR", "Directory for pairs.csv, summary.json and success.png.")
@options.add_network_options
@options.inference_device_option
@click.option("--include-seen", is_flag=True, help="Count eyes that the weights trained on.")
@options.overwrite_option
@click.pass_obj
def evaluate(method: Method, /, **arguments: Any) -> None:
    """Score the pairs of FIRE's directory, or of a table.

    A table has the columns fixed and moving, and optionally pair, category, eye and points.
    """
    summary = workflow.evaluate(method, **arguments)
    width = max(map(len, summary))
    click.echo(" " * width + "".join(f"{title:>11}" for title, _ in SUMMARY_COLUMNS.values()))
    for name, metrics in summary.items():
        cells = (
            "-" if metrics[key] is None else format(metrics[key], format_spec)
            for key, (_, format_spec) in SUMMARY_COLUMNS.items()
        )
        click.echo(name.ljust(width) + "".join(f"{cell:>11}" for cell in cells))
    options.exit_with_status(errors=summary["all"]["errors"], refused=summary["all"]["refused"])
