"""The `rerail` command: finds a subcommand, and turns errors into messages and exit statuses."""

import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from rerail.cli.options import CONNECTION, Commands, setting_options
from rerail.errors import RerailError, SettingsError
from rerail.log_format import fit_to_show
from rerail.supervisor import signals

# A command's module is imported only when it is used: a pool must not carry the libraries of the others.
MODULES = {
    "run": "pool",
    "reload": "pool",
    "dev": "dev",
    "demo": "demo",
    "check": "check",
    "status": "status",
    "enqueue": "enqueue",
    "jobs": "jobs",
    "queues": "gates",
    "circuits": "gates",
    "web": "pool",
}


class LazyCommands(Commands):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in MODULES:
            return None
        command: click.Command = getattr(import_module(f"rerail.cli.{MODULES[name]}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            error.message = fit_to_show(error.message)
            raise


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="rerail", message="rerail %(version)s")
@setting_options(CONNECTION)
def rerail() -> None:
    """Background jobs on Redis that survive crashes and spare failing dependencies.

    Settings come from flags, RERAIL_<NAME> variables and ./rerail.toml, in that order. The exit status is 1 for a
    failure, 2 for wrong usage, and 78 for bad settings or a bad app.
    """
    if click.get_current_context().invoked_subcommand != "run":
        signals.release()  # the entry point has held them, in case this is a pool


def main() -> None:
    try:
        rerail.main(prog_name="rerail")
    except RerailError as error:
        click.echo(fit_to_show(f"Error: {error}"), err=True)
        sys.exit(os.EX_CONFIG if isinstance(error, SettingsError) else 1)
    finally:
        gc.freeze()  # or Python spends a tenth of a short command on collecting before it exits
