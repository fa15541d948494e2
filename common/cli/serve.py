"""The `serve` command."""

import signal
from typing import Any

import click

from common.cli import options
from common.models.method import Method
from common.workflows import serve as workflow


@click.command()
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="Any address but loopback needs a bearer token in RETINA_API_TOKEN.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option("--tf-serving", metavar="URL", help="Run the network on this TF Serving model.")
@options.add_network_options
@options.workers_option
@click.pass_obj
def serve(method: Method, /, **arguments: Any) -> None:
    """Register pairs over HTTP.

    POST the files fixed and moving to /register, and get a zip of what register writes.
    /openapi.json describes the API.
    """
    # Uvicorn raises the signal again after its shutdown. The default action of SIGTERM would then
    # skip the exit handlers that release the workers' semaphores.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        workflow.serve(method, **arguments)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
