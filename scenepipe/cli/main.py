"""Starts the `scenepipe` command."""

from scenepipe.core.interrupts import exit_on_interrupt


def main() -> None:
    exit_on_interrupt()  # Before the imports, which take long enough to be interrupted.
    from scenepipe.cli.commands import app
    from scenepipe.cli.missing import naming_what_to_install
    from scenepipe.core.errors import plain_errors

    with plain_errors(), naming_what_to_install():
        app()
