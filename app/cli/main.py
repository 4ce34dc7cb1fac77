"""The entry point."""

import sys
from typing import Annotated

import typer

from app import __version__
from app.cli import administration
from app.errors import AuditError

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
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
    try:
        cli()
    except AuditError as error:
        typer.echo(f"Error: {error.detail}", err=True)
        sys.exit(1)
