"""What the commands have in common: options, exit statuses, and how they are declared."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

EXIT_BAD_INPUT = 1
EXIT_REFUSED = 3

Decorator = Callable[[Any], Any]

# The library checks that a path exists, so that a missing file is status 1 and not a usage error.
PATH = click.Path(path_type=Path, readable=False)

overwrite_option = click.option("--overwrite", is_flag=True, help="Replace existing results.")
preset_option = click.option(
    "--preset",
    type=click.Choice(["default", "paper"]),
    help="The practical pipeline, or the method as published.  [default: default, or the run's]",
)
model_option = click.option(
    "--model",
    type=PATH,
    metavar="RUN|FILE.keras",
    help="Use this training run or Keras model, not the pretrained weights.",
)
global_only_option = click.option("--global-only", is_flag=True, help="Stop before the network.")
preserve_disc_option = click.option(
    "--preserve-disc/--no-preserve-disc",
    default=True,
    show_default=True,
    help="Move the optic disc as one piece, or let the network deform it.",
)
transform_argument = click.argument("transform", type=PATH)
frame_option = click.option(
    "--frame",
    type=click.Choice(["displayed", "stored"]),
    help="Which way up an input is, if the image that it was drawn on is EXIF-rotated.",
)
rescale_option = click.option(
    "--rescale", is_flag=True, help="Accept the same frame at another resolution."
)
inverse_option = click.option(
    "--inverse", is_flag=True, help="From the fixed frame to the moving one."
)
workers_option = click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="N",
    help="The number of worker processes.  [default: one for each core]",
)


def make_output_option(metavar: str, description: str, *, default: str | None = None) -> Decorator:
    default_arguments: dict[str, Any] = {"default": default} if default else {"required": True}
    return click.option(
        "-o",
        "--output",
        type=_parse_output_path,
        metavar=metavar,
        help=description,
        show_default=True,
        **default_arguments,
    )


def make_device_option(default: str, description: str) -> Decorator:
    choice = click.Choice(["auto", "cpu", "gpu"])
    return click.option(
        "--device", type=choice, default=default, show_default=True, help=description
    )


def add_network_options(command: Any) -> Any:
    """Add `--preset`, `--model`, `--global-only` and `--preserve-disc`."""
    return preset_option(model_option(global_only_option(preserve_disc_option(command))))


def exit_with_status(*, errors: int, refused: int) -> None:
    """Exit with status 1 if there are `errors`, or else with status 3 if any pair is `refused`."""
    if errors or refused:
        raise click.exceptions.Exit(EXIT_BAD_INPUT if errors else EXIT_REFUSED)


def _parse_output_path(text: str) -> Path:
    """Reject an empty path, as from an unset shell variable, which means the current directory."""
    if not text:
        raise click.BadParameter("the name is empty")
    return Path(text)


inference_device_option = make_device_option("cpu", "A GPU runs the network through Keras.")
