"""The `apply` command."""

from pathlib import Path
from typing import Any

import click

from common.cli import options
from common.io.moved_inputs import MoveOptions
from common.io.points import MovedPoints
from common.workflows import apply as workflow


@click.command()
@options.transform_argument
@click.argument("sources", metavar="INPUT...", nargs=-1, required=True, type=options.PATH)
@options.make_output_option(
    "FILE|DIR", "The moved file, or a directory in which each INPUT keeps its name."
)
@click.option(
    "--labels/--no-labels",
    default=None,
    help="Whether INPUT is a label map, which gains no new values.  [default: detected]",
)
@options.frame_option
@options.rescale_option
@options.inverse_option
@options.overwrite_option
def apply(labels: bool | None, frame: Any, rescale: bool, **arguments: Any) -> None:
    """Move images, label maps, outlines or tables of points.

    TRANSFORM is a saved .npz file. Outlines are GeoJSON or LabelMe files. A table needs the columns
    x and y. It keeps its other columns and gains inside, which is true where both images show the
    point.
    """
    lines = []  # printed at the end, because a later input's error writes no file

    def add_summary(moved: workflow.Moved, path: Path | None) -> None:
        summary = ""
        if isinstance(moved, MovedPoints):
            summary = f"{moved.inside.sum()} of {len(moved.inside)} points are inside both images; "
        lines.append(f"{summary}wrote {path}")

    move_options = MoveOptions(labels, frame, rescale)
    workflow.move_inputs(options=move_options, on_moved=add_summary, **arguments)
    click.echo("\n".join(lines))
