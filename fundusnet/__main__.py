"""The `fundusnet` command."""

from pathlib import Path

import click

from common.cli import options
from common.cli.main import create_cli
from fundusnet import segmentation
from fundusnet.method import FUNDUSNET


@click.command()
@click.argument("images", nargs=-1, required=True, type=options.PATH)
@options.make_output_option("DIR", "Directory for the maps.")
@options.overwrite_option
def segment(images: tuple[Path, ...], output: Path, overwrite: bool) -> None:
    """Write each photograph's vessel map, at its own size, as <stem>.png."""
    for path in segmentation.segment(images, output, overwrite=overwrite):
        click.echo(path)


main = create_cli(FUNDUSNET, segment)

if __name__ == "__main__":
    main(prog_name="fundusnet")
