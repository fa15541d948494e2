"""The `register` command."""

from typing import Any

import click

from common.cli import options
from common.models.method import Method
from common.registration.result import RegistrationResult
from common.report.result_record import UNVERIFIED_REASON
from common.workflows import register as workflow


@click.command()
@click.argument("fixed", type=options.PATH)
@click.argument("moving", type=options.PATH)
@options.make_output_option("DIR", "Directory for the result.")
@click.option(
    "--landmarks",
    type=options.PATH,
    metavar="FILE",
    help="Start from these points: a table of x1, y1, x2, y2, where image 1 is FIXED.",
)
@options.add_network_options
@options.inference_device_option
@click.option("--force", is_flag=True, help="With --preset paper: write the image even if refused.")
@options.overwrite_option
@click.pass_obj
def register(method: Method, /, **arguments: Any) -> None:
    """Align MOVING to FIXED, or say why not.

    Writes registered.png, overlap.png, overlay.png, transform.npz and result.json.
    """
    print_result(workflow.register(method, **arguments), arguments)


def print_result(result: RegistrationResult, arguments: dict[str, Any]) -> None:
    quality = result.quality
    error = quality.get("estimated_error_px")
    status = "registered" if quality["verified"] else f"unverified ({UNVERIFIED_REASON})"
    click.echo(
        f"{status}: overlap {quality['overlap_share']:.0%}, vessel agreement "
        f"{quality['vessel_agreement']:.2f}"
        + ("" if error is None else f", estimated error {error:.1f} px")
        + f"; see {arguments['output'] / 'overlay.png'}"
    )
