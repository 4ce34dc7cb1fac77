"""Look for what no event tells of: missed versions, renamed models, and gates that have closed.

Any number of workers may do so at once.
"""

import time

import httpx
import orjson
import sqlalchemy as sa

from app.integrations import mlflow_client
from app.integrations.mlflow_client import Version
from app.services.context import Context
from app.services.registry import aliases, checks, queue, renames
from app.services.runtime.logs import log
from app.storage import registry_checks, schema
from app.storage.database import Now
from app.storage.rows import rows_in_any_project
from bop_audit.errors import AuditError
from bop_audit.schemas.registry import ALIAS_ONLY, DEFAULT_WORKSPACE, OPEN, full_name

_DAY_MS = 86_400_000


def sweep(context: Context, name: str) -> None:
    registry = context.settings.mlflow[name]
    table = schema.registry_checks.c
    found_in = sa.select(table.workspace).where(
        table.registry == name, table.version_created_at.is_not(None)
    )
    with context.database.read() as connection:
        known = {DEFAULT_WORKSPACE, *connection.scalars(found_in.distinct())}
    # No workspace and no version may keep the others from their checks.
    for workspace in [registry.workspace] if registry.workspace else sorted(known):
        try:
            with mlflow_client.connect(registry, workspace) as client:
                _sweep_versions(context, client, name)
                if registry.alias:
                    for model, number in mlflow_client.alias_holders(client, registry.alias):
                        _check_holder(context, name, full_name(workspace, model), number)
        except AuditError as error:
            log.warning("sweep_failed", registry=name, workspace=workspace, exc_info=error)


def _sweep_versions(context: Context, client: httpx.Client, name: str) -> None:
    since = time.time() * 1000 - context.settings.mlflow[name].sweep_days * _DAY_MS
    recent = mlflow_client.versions_since(client, since)
    for version in sorted(recent, key=lambda version: version.created_at):
        try:
            renames.follow(context, client, name, version)
            if version.created_at >= since:
                _cover(context, name, version)
        except AuditError as error:
            log.warning("version_not_swept", registry=name, exc_info=error)


def _cover(context: Context, name: str, version: Version) -> None:
    """Add a check of the version, unless it has one."""
    known = checks.auditing_checks(context, name, version)
    if any(check.status in OPEN for check in known) or checks.covers(known, version):
        return
    named = {"model": version.name, "model_version": version.number, "workspace": version.workspace}
    # Every worker derives the same id, so only one adds the check.
    identity = [name, named, version.created_at]
    checks.add_check(context, name, checks.parse_request(named), "sweep", orjson.dumps(identity))


def _check_holder(context: Context, name: str, model: str, number: str) -> None:
    """A changed policy or an upgrade can close the gate on a version that has the alias."""
    with context.database.read() as connection:
        found = registry_checks.of_name(
            connection, context.settings.mlflow[name].project, model, number
        )
    known = [check for check in found if check.registry == name]
    audited = [check for check in known if check.audit_id]
    if not audited or any(check.status in OPEN for check in known):
        return
    last = known[-1]
    if last.cause in ALIAS_ONLY and last.status == "failed" and last.age_ms < _DAY_MS:
        return  # the credentials may lack the right to remove an alias
    if not aliases.may_keep(aliases.ask_gate(context, audited[-1])):
        with context.database.write() as connection:
            queue.add_alias_check(connection, audited[-1], cause_id=last.id.encode())


def expire_aliases(context: Context) -> None:
    """Add a check for each version whose waiver or approval has just run out."""
    with context.database.read() as connection:
        table = schema.registry_checks
        expired = (
            rows_in_any_project(connection, table).where(table.c.alias_expires_at <= Now()).all()
        )
    for check in expired:
        with context.database.write() as connection:
            cause_id = orjson.dumps([check.id, check.alias_expires_at])
            queue.add_alias_check(connection, check, cause_id=cause_id)
            registry_checks.update(connection, check, alias_expires_at=None)
