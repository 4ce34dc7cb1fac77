"""Keep the registry's alias on a certified version that the gate lets through.

`advance` and `withdraw` return what stood in their way, in words for the tag `error`.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import httpx

from app.config.registry import Registry
from app.integrations import mlflow_client
from app.integrations.mlflow_client import Version
from app.integrations.mlflow_http import Refused, RefusedForGood
from app.services import documents
from app.services.audits import stored
from app.services.context import Context
from app.services.portal import gate
from app.services.registry import baselines
from app.storage import registry_checks
from app.storage.schema import Row
from bop_audit.errors import NotFound
from bop_audit.schemas.audit import Audit


def audit_of(context: Context, check: Row) -> Audit:
    row = stored.get_audit(context, check.project, check.audit_id)
    return Audit.model_validate_json(documents.whole_audit(row))


def _has_earned_it(context: Context, audit: Audit) -> bool:
    """A waiver does not count, since nothing would take the alias back when it ran out."""
    return gate.for_audit(context, audit.project, audit.id).code in ("certified", "approved")


def follow_review(
    context: Context, registry: Registry, client: httpx.Client, check: Row, version: Version
) -> str | None:
    """Give or take the alias, by the version's latest audit and its latest review."""
    own = _latest_audited(context, check).get(check.version)
    if own is None or own.version_created_at != version.created_at:
        return None
    return withdraw(context, registry, client, check) or advance(
        context, registry, client, version, audit_of(context, own)
    )


def _latest_audited(context: Context, check: Row) -> dict[str, Row]:
    """For each version of the check's model, the last check that led to an audit."""
    with context.database.read() as connection:
        return {other.version: other for other in registry_checks.audited(connection, check)}


def advance(
    context: Context, registry: Registry, client: httpx.Client, version: Version, audit: Audit
) -> str | None:
    """Give a certified version the alias, unless a newer one has it."""
    if not (registry.alias and _has_earned_it(context, audit)):
        return None
    holder = mlflow_client.alias_holder(client, version.name, registry.alias)
    if int(holder or 0) >= int(version.number):
        return None
    if baseline := audit.metadata.get(baselines.ALIAS_KEY):
        compared = audit.metadata[baselines.VERSION_KEY]
        now = mlflow_client.alias_holder(client, version.name, baseline.removeprefix("@"))
        if now not in (compared, version.number):
            return (
                f"The version was compared with version {compared}, which is no longer {baseline}, "
                f"so it does not get the alias `{registry.alias}`. Ask for its audit again."
            )
    try:
        mlflow_client.set_alias(client, version, registry.alias)
    except RefusedForGood as error:
        return f"The alias `{registry.alias}` could not be set. {error.detail}"
    return None


def withdraw(context: Context, registry: Registry, client: httpx.Client, check: Row) -> str | None:
    """Take the alias from the check's version, if its latest audit no longer earns it."""
    alias = registry.alias
    if not alias or mlflow_client.alias_holder(client, check.model, alias) != check.version:
        return None
    latest = _latest_audited(context, check)
    own = latest.pop(check.version, None)
    if own is None or _has_earned_it(context, audit_of(context, own)):
        return None
    try:
        mlflow_client.delete_alias(client, check.model, alias)
    except Refused as error:
        if error.status != 403:
            raise
        # The right to edit a model allows moving an alias, though not deleting it.
        heir = next(_certified_versions(context, registry, client, latest.values()), None)
        if heir is None:
            return (
                f"This version no longer passes, but still has the alias `{alias}`: remove "
                f"it by hand. {error.detail}"
            )
        mlflow_client.set_alias(client, heir, alias)
    return None


def _certified_versions(
    context: Context, registry: Registry, client: httpx.Client, checks: Iterable[Row]
) -> Iterator[Version]:
    """Those that the checks certified, newest first. Tags are no evidence, so none is read."""
    for other in sorted(checks, key=lambda check: int(check.version), reverse=True):
        with suppress(NotFound):
            audit = audit_of(context, other)
            if _has_earned_it(context, audit) and registry.policy in (None, audit.policy):
                version = mlflow_client.get_version(client, other.model, other.version)
                if version.created_at == other.version_created_at:
                    yield version
