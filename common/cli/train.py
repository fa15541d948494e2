"""`train`, with an option for each of the package's settings."""

from typing import TYPE_CHECKING, Any

import click

from common.cli import options
from common.models.method import Method
from common.workflows import train as workflow

if TYPE_CHECKING:
    from common.training.loop import TrainingResult


def create_train_command(method: Method) -> click.Command:
    @click.command()
    @click.argument("data", nargs=-1, required=True, type=options.PATH)
    @options.make_output_option("RUN", "Directory for the weights, settings, history and logs.")
    @options.preset_option
    @click.option("--init", metavar="pretrained|RUN|FILE.keras", help="Fine-tune these weights.")
    @click.option("--seed", type=int, help="The same seed repeats a run.  [default: 0]")
    @click.option("--resume", is_flag=True, help="Continue from RUN's last checkpoint.")
    @options.make_device_option("auto", "With auto, every GPU that the backend sees.")
    @click.option("--mixed-precision", is_flag=True, help="Convolve in float16, for a GPU.")
    @options.overwrite_option
    def train(**arguments: Any) -> None:
        """Train the network on your photographs, with no labels.

        Each DATA is a directory of photographs, a photograph, a table of pairs or FIRE's directory.
        """
        result = workflow.train(method, **arguments)
        click.echo(f"{_describe_result(result)}; see {result.directory / 'history.png'}")

    for setting in method.presets[0].settings.list_options():
        values = {preset.name: getattr(preset.settings, setting.name) for preset in method.presets}
        defaults = "; ".join(f"{name}: {_format_default(value)}" for name, value in values.items())
        flag = "--" + setting.name.replace("_", "-")
        value_type: Any = type(values["default"])
        train.params.append(
            click.Option(
                [f"{flag}/--no-{flag[2:]}" if value_type is bool else flag],
                type=_parse_integers if value_type is tuple else setting.type,
                metavar="N,N,..." if value_type is tuple else None,
                default=None,
                help=f"{setting.metadata['help']}  [{defaults}]",
            )
        )
    return train


def _describe_result(result: TrainingResult) -> str:
    if result.initial is None:
        return f"validation NCC {result.before:.3f} before, {result.after:.3f} after"
    start = (
        f"validation NCC {result.before:.3f} without the network, "
        f"{result.initial:.3f} with the starting weights"
    )
    if not result.best_step:
        return f"{start}; no step lowered the validation loss, so the run keeps those weights"
    return f"{start}, {result.after:.3f} after step {result.best_step}"


def _parse_integers(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError as error:
        raise click.BadParameter(f"expected integers such as 16,32,64, got {text!r}") from error


def _format_default(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()
