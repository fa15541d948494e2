"""The `mosaic` command."""

from typing import Any

import click

from common.cli import options
from common.models.method import Method
from common.workflows import mosaic as workflow


@click.command()
@click.argument("images", nargs=-1, required=True, type=options.PATH, metavar="IMAGE...")
@options.make_output_option("DIR", "Directory for the mosaic and its transforms.")
@options.add_network_options
@options.overwrite_option
@click.pass_obj
def mosaic(method: Method, /, **arguments: Any) -> None:
    """Join views of one retina, given in any order.

    Writes mosaic.png, mosaic.json, and a <stem>.npz that takes each image into the mosaic. A view
    that doesn't belong is named and left out, with exit status 3.
    """
    result = workflow.mosaic(method, **arguments)
    for name, reason in result.left_out.items():
        click.echo(f"left out {name}: {reason}", err=True)
    click.echo(
        f"joined {len(result.transforms)} of {len(arguments['images'])} views around "
        f"{result.central}; see {arguments['output'] / result.file_name}"
    )
    options.exit_with_status(errors=0, refused=len(result.left_out))
