"""Keep the registry's alias on a version for which the gate is open to everybody.

`give` and `withdraw` return what stood in their way, in words for the tag `error`.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import httpx
import orjson

from app.config.registry import Registry
from app.integrations import mlflow_client
from app.integrations.mlflow_client import Refused, RefusedForGood, Version
from app.queries import GateQuery
from app.services import documents
from app.services.audits import stored
from app.services.context import Context
from app.services.releases import gate
from app.storage import registry_checks
from app.storage.schema import Row
from bop_audit.errors import NotFound
from bop_audit.schemas.registry import BASELINE_KEY, BASELINE_VERSION_KEY, full_name
from bop_audit.schemas.review import Gate


def ask_gate(context: Context, audited: Row) -> Gate:
    """The gate's answer for the version that a check has audited, under that audit's policy."""
    audit = stored.get_audit(context, audited.project, audited.audit_id)
    query = GateQuery(
        model=full_name(audited.workspace, audited.model),
        model_version=audited.version,
        policy=audit.policy,
        digest=gate.digest_of(audit),
    )
    return gate.for_version(context, audited.project, query)


def may_keep(answer: Gate) -> bool:
    """Whatever is served by the alias must not break while its version is audited again."""
    return answer.allowed or (answer.code == "unfinished" and not answer.rejections)


def latest_audited(context: Context, check: Row) -> dict[str, Row]:
    """For each version of the check's model, the last check that led to an audit."""
    with context.database.read() as connection:
        same = {name: getattr(check, name) for name in ("project", "workspace", "model")}
        found = registry_checks.of_registry(connection, check.registry, **same)
    return {other.version: other for other in found if other.audit_id}


def give(
    context: Context, registry: Registry, client: httpx.Client, check: Row, version: Version
) -> str | None:
    """Give the version the alias if the gate is open, unless a newer one has it."""
    own = latest_audited(context, check).get(check.version)
    if not registry.alias or own is None or own.version_created_at != version.created_at:
        return None
    answer = ask_gate(context, own)
    if not answer.allowed:
        return None
    expiry = answer.expires_at and int(documents.to_milliseconds(answer.expires_at))
    with context.database.write() as connection:
        registry_checks.update(connection, own, alias_expires_at=expiry)
    holder = mlflow_client.alias_holder(client, version.name, registry.alias)
    if int(holder or 0) >= int(version.number):
        return None
    audit = stored.get_audit(context, own.project, own.audit_id)
    metadata = orjson.loads(audit.spec)["metadata"]
    if baseline := metadata.get(BASELINE_KEY):
        compared = metadata[BASELINE_VERSION_KEY]
        now = mlflow_client.alias_holder(client, version.name, baseline.removeprefix("@"))
        # A version that took the baseline's own alias, and lost it, may get it back.
        is_vacant = now is None and baseline == f"@{registry.alias}"
        if now not in (compared, version.number) and not is_vacant:
            return (
                f"The version was compared with version {compared}, which is no longer {baseline}, "
                f"so it does not get the alias `{registry.alias}`. Ask for its audit again."
            )
    try:
        mlflow_client.set_alias(client, version, registry.alias)
    except RefusedForGood as error:
        return f"The alias `{registry.alias}` could not be set. {error.detail}"
    return None


def withdraw(
    context: Context, registry: Registry, client: httpx.Client, check: Row, *, closing: bool = False
) -> str | None:
    """Take the alias from the check's version, if the gate is closed or the check is `closing` it.

    A version that the registry has never audited got the alias by hand, and keeps it.
    """
    alias = registry.alias
    if not alias or mlflow_client.alias_holder(client, check.model, alias) != check.version:
        return None
    latest = latest_audited(context, check)
    own = latest.pop(check.version, None)
    if own is None or (not closing and may_keep(ask_gate(context, own))):
        return None
    try:
        mlflow_client.delete_alias(client, check.model, alias)
    except Refused as error:
        if error.status != 403:
            raise
        # The right to edit a model allows moving an alias, though not deleting it.
        successor = next(_allowed_versions(context, client, latest.values()), None)
        if successor is None:
            return (
                f"This version no longer passes, but still has the alias `{alias}`: remove "
                f"it by hand. {error.detail}"
            )
        mlflow_client.set_alias(client, successor, alias)
    return None


def _allowed_versions(
    context: Context, client: httpx.Client, checks: Iterable[Row]
) -> Iterator[Version]:
    """Those for which the gate is open, newest first. Tags are no evidence, so none is read."""
    for other in sorted(checks, key=lambda check: int(check.version), reverse=True):
        with suppress(NotFound):
            if ask_gate(context, other).allowed:
                version = mlflow_client.get_version(client, other.model, other.version)
                if version.created_at == other.version_created_at:
                    yield version
