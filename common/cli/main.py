"""A package's command line, where failures become one line and an exit status."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click

from common import __version__
from common.cli import options
from common.cli.console import configure_console
from common.errors import InputError, RegistrationError, is_out_of_memory
from common.jobs.process_tuning import tune_process
from common.models.method import Method

# In the order of their use, which `--help` keeps. Each is in the module of the same name.
COMMAND_NAMES = (
    "demo",
    "register",
    "evaluate",
    "batch",
    "discover",
    "series",
    "measure",
    "animate",
    "mosaic",
    "apply",
    "field",
    "train",
    "export",
    "serve",
)


class CommandGroup(click.Group):
    """Imports only the command that is run. Each finds `method` as its context's object."""

    def __init__(self, method: Method, package_commands: Sequence[click.Command]) -> None:
        super().__init__(
            method.package,
            package_commands,
            help=method.summary,
            epilog="Exit status: 0 done, 1 bad input, 2 usage, 3 a pair was refused.",
            context_settings={"obj": method, "help_option_names": ["-h", "--help"]},
        )
        self.method = method

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(dict.fromkeys([*COMMAND_NAMES, *self.commands]))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            for name in COMMAND_NAMES:  # Click suggests a similar name among the loaded commands.
                self.get_command(ctx, name)
        elif cmd_name not in self.commands:
            self.add_command(self._import_command(cmd_name))
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        tune_process()
        with configure_console():
            try:
                return super().invoke(ctx)
            except InputError as error:
                click.echo(f"error: {error}", err=True)
                ctx.exit(options.EXIT_BAD_INPUT)
            except RegistrationError as error:
                click.echo(f"refused: {error}", err=True)
                ctx.exit(options.EXIT_REFUSED)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                click.echo("error: not enough memory; scale the images down", err=True)
                ctx.exit(options.EXIT_BAD_INPUT)

    def _import_command(self, name: str) -> click.Command:
        module = import_module(f"common.cli.{name}")
        # The options of `train` depend on the package's settings.
        return (
            module.create_train_command(self.method) if name == "train" else getattr(module, name)
        )


def create_cli(method: Method, *package_commands: click.Command) -> click.Group:
    """Return the group of the shared commands, followed by `package_commands`."""
    return click.version_option(__version__)(CommandGroup(method, package_commands))
