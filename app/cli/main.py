"""The entry point."""

import io
import sys
from typing import Annotated

import typer

from app.cli import administration, auditing, calculating, monitoring, reviewing
from app.cli.terminal import inert
from bop_audit.errors import AuditError
from bop_audit.version import __version__

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
cli.add_typer(auditing.commands)
cli.add_typer(monitoring.commands)
cli.add_typer(reviewing.commands)
cli.add_typer(calculating.commands, name="limits")
cli.add_typer(administration.commands)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@cli.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Audit whether every group benefits from a personalized model."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a group's name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli()
    except AuditError as error:
        sys.exit(f"Error: {inert(error.detail)}")
    except OSError as error:
        sys.exit(f"Error: {inert(str(error))}")


if __name__ == "__main__":
    main()
