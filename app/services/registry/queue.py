"""Add a check of a registry's version, with the job that will run it."""

import hashlib
import uuid
from typing import Any

import orjson
import sqlalchemy as sa

from app.config.settings import Settings
from app.storage import jobs, registry_checks, schema
from app.storage.database import Now, upsert
from app.storage.schema import Row


def add_check(
    connection: sa.Connection, project: str, cause_id: bytes | None = None, **values: Any
) -> Row | None:
    """The new check, or None if the same `cause_id`, such as an event's, has added one before."""
    digest = hashlib.sha256(cause_id or uuid.uuid4().bytes).hexdigest()
    values |= {"id": str(uuid.uuid4()), "project": project, "cause_id": digest, "status": "queued"}
    table = schema.registry_checks
    new = upsert(connection, table).values(created_at=Now(), **values).on_conflict_do_nothing()
    check = connection.execute(new.returning(table)).first()
    if check:
        wake(connection, project, check.registry, check.model)
    return check


def wake(connection: sa.Connection, project: str, registry: str, model: str) -> None:
    # All versions of a model share one job, so that two never race to move its alias.
    jobs.enqueue(connection, "registry", orjson.dumps([registry, model]).decode(), project)


def add_alias_check(
    connection: sa.Connection, audited: Row, cause: str = "gate", cause_id: bytes | None = None
) -> None:
    """Have the alias of a version that a check has audited brought in line with the gate."""
    same = ("registry", "workspace", "model", "version", "version_created_at")
    version = {name: getattr(audited, name) for name in same}
    add_check(connection, audited.project, cause_id, cause=cause, **version)


def follow_gate(
    settings: Settings,
    connection: sa.Connection,
    project: str,
    model: str | None,
    version: str | None,
    cause: str = "gate",
) -> None:
    """Call this in any transaction that may change the gate's answer for a version."""
    with_alias = {name for name, registry in settings.mlflow.items() if registry.alias}
    if not with_alias or model is None or version is None:
        return
    checks = registry_checks.of_name(connection, project, model, version)
    latest = {check.registry: check for check in checks if check.audit_id}
    for registry in sorted(with_alias & latest.keys()):
        add_alias_check(connection, latest[registry], cause)
