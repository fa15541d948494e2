"""The `discover` command."""

from typing import Any

import click

from common.cli import options
from common.workflows import discover as workflow


@click.command()
@click.argument("directory", type=options.PATH)
@options.make_output_option("VISITS.csv", "The table to write.")
@click.option(
    "--pattern",
    metavar="PATTERN",
    help='How the path of a file that is not DICOM gives its labels: "{patient}/{date}/'
    '{laterality}_{field}". It may also use {modality} and *.',
)
@click.option(
    "--mask-pattern", metavar="PATTERN", help='A mask, relative to its image: "{stem}_mask.png".'
)
@options.overwrite_option
def discover(**arguments: Any) -> None:
    """Write the table of visits for the images in a directory.

    DICOM files are labelled by their headers, and other files by --pattern. Each file that is left
    out is named with the reason.
    """
    rows = workflow.discover(**arguments)
    counts = f"images: {len(rows)}, eyes: {len({row['eye'] for row in rows})}"
    if arguments["mask_pattern"]:
        counts += f", masks: {sum(bool(row['mask']) for row in rows)}"
    click.echo(f"wrote {arguments['output']} ({counts})")
