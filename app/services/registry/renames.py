"""Follow a model that was renamed, of which MLflow sends no event.

A version keeps its number and its creation time, and is recognized by those.
"""

from contextlib import suppress

import httpx

from app.integrations import mlflow_client
from app.integrations.mlflow_client import RefusedForGood, RefusedForNow, Version
from app.services.audits import records
from app.services.context import Context
from app.services.registry import queue, tags
from app.storage import audits, registry_checks
from app.storage.schema import Row
from bop_audit.errors import NotFound
from bop_audit.schemas.registry import SUBMITTER_PREFIX, full_name


def locate(client: httpx.Client, check: Row) -> Version:
    """The check's version, under whatever name it has now. If it is gone, its successor."""
    if check.version_created_at is not None and not _kept_its_name(client, check):
        for version in mlflow_client.versions_since(client, check.version_created_at):
            if (version.number, version.created_at) == (check.version, check.version_created_at):
                return version
    return mlflow_client.get_version(client, check.model, check.version)


def _kept_its_name(client: httpx.Client, check: Row) -> bool:
    # With authentication on, MLflow answers 403 for a name that no longer exists.
    with suppress(NotFound, RefusedForNow, RefusedForGood):
        found = mlflow_client.get_version(client, check.model, check.version)
        return bool(found.created_at == check.version_created_at)
    return False


def follow(context: Context, client: httpx.Client, registry: str, version: Version) -> None:
    """Move the version's checks and audits from any earlier name to the one that it has now."""
    with context.database.read() as connection:
        same = {"version": version.number, "version_created_at": version.created_at}
        checks = registry_checks.of_registry(
            connection, registry, workspace=version.workspace, **same
        )
    by_old_name = {(c.project, c.model): c for c in checks if c.model != version.name}
    for check in by_old_name.values():
        if not _kept_its_name(client, check):  # or two models were registered in one millisecond
            tags.rename(client, version)
            _move(context, check, version)


def _move(context: Context, check: Row, version: Version) -> None:
    project, old_name = check.project, full_name(check.workspace, check.model)
    with context.database.write() as connection:
        namesakes = registry_checks.of_name(connection, project, old_name, check.version)
        own = [each for each in namesakes if each.version_created_at == version.created_at]
        others = {each.audit_id for each in namesakes} - {each.audit_id for each in own}
        found = audits.of_version(connection, project, old_name, check.version)
        moved = [audit for audit in found if audit.id not in others]
        by = SUBMITTER_PREFIX + check.registry
        records.annotate(connection, moved, "renamed_to", version.full_name, by)
        queue.wake(connection, project, check.registry, version.name)
        for each in own:
            registry_checks.update(connection, each, model=version.name)
        queue.follow_gate(context.settings, connection, project, version.full_name, version.number)
