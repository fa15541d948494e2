"""The `demo` command."""

from typing import Any

import click

from common.cli import options
from common.cli.register import print_result
from common.models.method import Method
from common.workflows import demo as workflow


@click.command()
@options.make_output_option("DIR", "Directory for the result.", default="demo")
@options.add_network_options
@options.overwrite_option
@click.pass_obj
def demo(method: Method, /, **arguments: Any) -> None:
    """Register a bundled photograph with a second view of it."""
    print_result(workflow.demo(method, **arguments), arguments)
