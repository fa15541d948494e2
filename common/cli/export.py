"""The `export` command."""

from typing import Any

import click

from common.cli import options
from common.models.method import Method
from common.workflows import export as workflow


@click.command()
@options.make_output_option("DIR", "Directory of versions: DIR/1, and DIR/2 the next time.")
@options.preset_option
@options.model_option
@click.pass_obj
def export(method: Method, /, **arguments: Any) -> None:
    """Write the network as a SavedModel, for TF Serving.

    It takes what prepare makes, never raw photographs.
    """
    click.echo(workflow.export(method, **arguments))
