"""Commands for a review board and its pipelines. Each calls a server, with BOP_API_KEY."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import bop_audit
from app.cli.auditing import check_url, client_of
from app.cli.spec_options import ModelFile
from app.cli.terminal import inert, print_comparison, print_rollout
from bop_audit.schemas.access import DEFAULT_LINK_SECONDS
from bop_audit.schemas.review import ReviewDecision

commands = typer.Typer()
_NOT_ALLOWED = 3
Url = Annotated[str, Option(help="The server, which is called with BOP_API_KEY.")]
AuditId = Annotated[str, Argument(help="The audit's id.")]
Format = Annotated[Literal["text", "json"], Option("--format", help="What to print.")]
Timeout = Annotated[float, Option(min=0, help="Seconds to keep trying.")]


@commands.command()
def gate(
    url: Url,
    model: Annotated[str, Option(help="The model's name.")],
    model_version: Annotated[str, Option(help="Its version.")],
    policy: Annotated[str | None, Option(help="The policy that the audit must have had.")] = None,
    rollout: Annotated[
        bool,
        Option("--rollout", help="Also allow a partial release. --format json has its groups."),
    ] = False,
    model_file: ModelFile = None,
    digest: Annotated[str | None, Option(help="The model's digest, in place of its file.")] = None,
    attestation: Annotated[
        Path | None, Option(help="If it may go to everybody, write the signed proof here.")
    ] = None,
    output: Format = "text",
    timeout: Timeout = 60,
) -> None:
    """Ask whether a version may go to everybody. Exits 0 only if so; 1 error, 2 usage, 3 no."""
    check_url(url)
    with client_of(url, timeout) as client:
        digest = bop_audit.model_digest(model_file) if model_file else digest
        answer = client.gate(model, model_version, policy=policy, rollout=rollout, digest=digest)
        if attestation and answer.allowed:
            signed = client.release_attestation(model, model_version, policy=policy, digest=digest)
            attestation.write_bytes(signed)
    if output == "json":
        typer.echo(answer.model_dump_json(indent=2).encode())
    else:
        allowed = "Allowed in part" if answer.rollout else "Allowed"
        typer.echo(f"{allowed if answer.allowed else 'Not allowed'}. {inert(answer.reason)}")
        if answer.rollout:
            print_rollout(answer.rollout)
        if answer.audit_id:
            typer.echo(f"Audit {answer.audit_id}")
    raise typer.Exit(0 if answer.allowed else _NOT_ALLOWED)


@commands.command()
def review(
    audit_id: AuditId,
    decision: Annotated[ReviewDecision, Argument(help="What was decided.")],
    url: Url,
    reviewer: Annotated[str, Option(help="Who decided.")],
    reason: Annotated[str | None, Option(help="Why. A waiver and a lift need one.")] = None,
    expires_at: Annotated[
        str | None, Option(help="When it runs out, such as 2027-03-31. A waiver needs one.")
    ] = None,
    rejection_id: Annotated[str | None, Option(help="For lift: the rejection to end.")] = None,
    timeout: Timeout = 60,
) -> None:
    """Approve, waive or reject an audit, or lift a rejection. A waiver is for everybody."""
    check_url(url)
    with client_of(url, timeout) as client:
        stored = client.review(
            audit_id,
            decision,
            reviewer=reviewer,
            reason=reason,
            expires_at=expires_at,
            rejection_id=rejection_id,
        )
    typer.echo(f"Stored as review {stored.number:,} of this audit, with the id {stored.id}.")
    if stored.applies_to:
        whom = "everybody" if stored.applies_to == "everybody" else "the groups of its rollout only"
        typer.echo(f"It is for {whom}. Reviewers needed: {stored.required_approvals}.")


@commands.command()
def share(
    audit_id: AuditId,
    url: Url,
    expires_in: Annotated[
        int, Option(help="Seconds for which it works: 30 days at most.")
    ] = DEFAULT_LINK_SECONDS,
    min_group_size: Annotated[int, Option(min=0, help="Hide smaller groups.")] = 0,
    timeout: Timeout = 60,
) -> None:
    """Print a link that opens an audit's report without a key."""
    check_url(url)
    with client_of(url, timeout) as client:
        link = client.share(audit_id, expires_in=expires_in, min_group_size=min_group_size)
    typer.echo(f"The link {link.id} works until {link.expires_at:%Y-%m-%d %H:%M} UTC.", err=True)
    typer.echo(link.url)


@commands.command()
def compare(
    audit_id: AuditId,
    other_id: Annotated[str, Argument(help="The other audit's id.")],
    url: Url,
    output: Format = "text",
    timeout: Timeout = 900,
) -> None:
    """Show two audits side by side, changed findings first."""
    check_url(url)
    with client_of(url, timeout) as client:
        comparison = client.compare(audit_id, other_id)
    if output == "json":
        typer.echo(comparison.model_dump_json(indent=2).encode())
    else:
        print_comparison(comparison)


@commands.command()
def export(
    audit_id: AuditId,
    url: Url,
    output: Annotated[Path, Option(help="The zip to write.", dir_okay=False)],
    timeout: Timeout = 60,
) -> None:
    """Save an audit as a signed zip, for an outside auditor."""
    check_url(url)
    with client_of(url, timeout) as client:
        output.write_bytes(client.export(audit_id))
