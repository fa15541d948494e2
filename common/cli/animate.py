"""The `animate` command."""

from typing import Any

import click

from common.cli import options
from common.workflows import animate as workflow


def _parse_region(text: str) -> tuple[int, int, int, int]:
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError as error:
        raise click.BadParameter(
            f"expected four integers X,Y,WIDTH,HEIGHT, got {text!r}"
        ) from error
    return x, y, width, height


@click.command()
@click.argument("directory", metavar="DIR", type=options.PATH)
@options.make_output_option("FILE", "The animation: .gif or .webp.")
@click.option(
    "--region",
    type=_parse_region,
    metavar="X,Y,WIDTH,HEIGHT",
    help="The crop, in the reference image's px.  [default: the retina that all visits show]",
)
@options.overwrite_option
def animate(**arguments: Any) -> None:
    """Write a flicker of one eye of a series, for a slide.

    DIR is an eye's directory in the output of series, or the whole output if it has one eye.
    """
    workflow.animate(**arguments)
    click.echo(f"wrote {arguments['output']}")
