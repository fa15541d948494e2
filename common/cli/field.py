"""The `field` command."""

from typing import Any

import click

from common.cli import options
from common.workflows import field as workflow


@click.command()
@options.transform_argument
@options.make_output_option("FILE", "The field: .nrrd, .mha, .nii or .nii.gz.")
@click.option(
    "--slicer", is_flag=True, help="As the one-slice volume that 3D Slicer needs: .nrrd or .mha."
)
@options.inverse_option
@options.overwrite_option
def field(**arguments: Any) -> None:
    """Write a transform's dense field, for ITK or 3D Slicer."""
    workflow.field(**arguments)
    click.echo(f"wrote {arguments['output']}")
