"""All subcommands of `scenepipe`. Each imports what it needs, so `--help` answers at once."""

from typing import Annotated

import typer
from typer import Option

from scenepipe import __version__
from scenepipe.cli import (
    export_commands,
    model_commands,
    project_commands,
    result_commands,
    review_commands,
    server_commands,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for commands in (
    model_commands,
    server_commands,
    export_commands,
    result_commands,
    review_commands,
    project_commands,
):
    app.add_typer(commands.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"scenepipe {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Turns labelled images into a measured, usable image classifier."""
