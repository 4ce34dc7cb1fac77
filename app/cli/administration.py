"""Commands for the operator. Each imports what it needs late, so that the others start fast."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from app.cli.spec_options import ModelFile
from app.cli.terminal import inert
from app.cli.verifying import verify_file
from app.config.settings import load_settings
from bop_audit.schemas.access import KeyRequest, RoleName

if TYPE_CHECKING:
    from app.services.context import Context

commands = typer.Typer()
keys = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)
commands.add_typer(keys, name="keys")


@contextmanager
def _opened(*, creating: bool = False, migrating: bool = True) -> Iterator["Context"]:
    """Unless `creating`, a wrong address must not make an empty database and report on that."""
    from app.services.context import Context
    from app.storage import migrations

    context = Context(load_settings())
    with closing(context.database):
        if not creating:
            context.database.require_file()
        if migrating:
            migrations.migrate(context.database)
        yield context


@commands.command()
def serve(
    host: Annotated[
        str | None, Option(help="The address to bind.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[
        int | None, Option(help="The port.", min=0, max=65535, show_default="8000")
    ] = None,
    worker: Annotated[bool, Option(help="Also run a worker.")] = True,
) -> None:
    """Migrate the database, then run the API and a worker."""
    from app.cli import serving

    flags = {"host": host, "port": port}
    given = {name: value for name, value in flags.items() if value is not None}
    serving.serve(load_settings().model_copy(update=given), with_worker=worker)


@commands.command()
def worker() -> None:
    """Migrate the database, then run jobs from it."""
    from app.cli import serving

    serving.work(load_settings())


@commands.command()
def migrate() -> None:
    """Bring the database to this version's schema."""
    with _opened(creating=True):
        typer.echo("The schema is current.")


@commands.command()
def verify(
    file: Annotated[
        Path | None, Argument(exists=True, dir_okay=False, help="An attestation or an export.")
    ] = None,
    key: Annotated[
        Path | None, Option(exists=True, help="The service's public key, in PEM.")
    ] = None,
    model_file: ModelFile = None,
    project: Annotated[str | None, Option(help="The project that must have signed off.")] = None,
    policy: Annotated[str | None, Option(help="The policy that the audit must have had.")] = None,
    kind: Annotated[
        Literal["release", "audit"],
        Option("--type", help="An audit's attestation permits nothing."),
    ] = "release",
    head: Annotated[
        str | None, Option(help="A head saved earlier; it must be in the chain.")
    ] = None,
    recompute: Annotated[
        bool, Option(help="Also compute each audit and batch again from its tally.")
    ] = False,
) -> None:
    """Check a signed file offline, or else the database's hash chain. Exits 1 on a fault."""
    if file or key or model_file or project or policy:
        if not (file and key):
            raise typer.BadParameter("give the signed file and --key")
        typer.echo(inert(verify_file(file, key, model_file, project, policy, kind)))
        return
    from app.services import verification
    from app.services.runtime import health

    if head is not None and not re.fullmatch(r"[0-9a-f]{64}", head):
        raise typer.BadParameter(
            "give the 64 characters that `verify` printed", param_hint="--head"
        )
    with _opened(migrating=False) as context:
        health.check_database(context)
        found = verification.verify(context, head=head, recompute=recompute)
    for change in found.outdated:
        typer.echo(change, err=True)
    if found.faults:
        typer.echo("\n".join([*found.faults, f"Faults found: {len(found.faults):,}."]), err=True)
        raise typer.Exit(1)
    recomputed = f" Results recomputed: {found.recomputed:,}." if recompute else ""
    typer.echo(f"The chain is whole. Entries: {found.entries:,}.{recomputed} Head:", err=True)
    typer.echo(found.head)


@keys.command("create")
def create_key(
    project: Annotated[str, Option(help="The project whose audits it reaches.")],
    role: Annotated[
        RoleName, Option(help="All read. Review also reviews, write also submits, admin does all.")
    ],
    name: Annotated[str | None, Option(help="What it is for.")] = None,
    expires_at: Annotated[str | None, Option(help="When it ends, such as 2027-03-31.")] = None,
) -> None:
    """Make a key and print it, this once. From then on the service needs keys."""
    from app.services import keys
    from bop_audit.schemas.spec_checks import parse_members

    wanted = parse_members(KeyRequest, {"role": role, "name": name, "expires_at": expires_at})
    with _opened(creating=True) as context:
        typer.echo(keys.create_key(context, keys.operator_of(project), wanted)["key"])


@keys.command("list")
def list_keys() -> None:
    """List keys: id, project, role, when made, whether it works, and any name."""
    from app.services import keys
    from app.services.documents import timestamp

    with _opened() as context:
        for key in keys.keys_in_any_project(context):
            state = f"until {timestamp(key.expires_at)}" if key.expires_at else "active"
            state = f"revoked {timestamp(key.revoked_at)}" if key.revoked_at else state
            fields = [key.id, key.project, key.role, timestamp(key.created_at), state, key.name]
            typer.echo("\t".join(inert(field) for field in fields if field))


@keys.command("revoke")
def revoke_key(
    key_id: Annotated[str, Argument(help="The id from `keys list`.")],
    keep_descendants: Annotated[
        bool, Option("--keep-descendants", help="Spare the keys that it made, and theirs.")
    ] = False,
) -> None:
    """Revoke a key and those that descend from it, with effect from their next request."""
    from app.services import keys

    with _opened() as context:
        revoked = keys.revoke_in_any_project(context, key_id, keep_descendants=keep_descendants)
    typer.echo("The key is revoked.")
    if descendants := [each for each in revoked if each not in key_id]:
        typer.echo(f"So are its descendants: {', '.join(descendants)}.")


@commands.command("forget")
def forget_person(
    person: Annotated[str, Argument(help="Such as person:3f2a…, from a review.")],
) -> None:
    """Erase the name of somebody who signed in. Their reviews stay, under that id."""
    from app.services import people

    with _opened() as context:
        people.forget(context, person)
