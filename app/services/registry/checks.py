"""How a registry's version comes to be checked: by an event, a sweep, a request or a review."""

import hashlib
import re
import time
import uuid
from collections.abc import Mapping
from functools import partial
from itertools import takewhile
from typing import Any

import orjson
import sqlalchemy as sa
from pydantic import ValidationError

from app.config.registry import Registry
from app.integrations import mlflow_client, mlflow_events, mlflow_http
from app.queries import CheckQuery
from app.services import documents
from app.services.context import Context
from app.services.runtime.logs import log
from app.storage import jobs, registry_checks
from app.storage.schema import Row
from bop_audit.errors import AuditError, Invalid, NotFound
from bop_audit.schemas.audit import ID_PATTERN
from bop_audit.schemas.registry import DEFAULT_WORKSPACE, OPEN, CheckRequest, Receipt
from bop_audit.schemas.spec_checks import explain


def _no_registry() -> NotFound:
    return NotFound(
        "registry_not_found",
        "There is no registry of this name. The operator adds one under [mlflow.NAME].",
    )


def _registry_in_any_project(context: Context, name: str) -> Registry:
    """For events, which carry the registry's signature and no project's key."""
    if name not in context.settings.mlflow:
        raise _no_registry()
    return context.settings.mlflow[name]


def _require_registry(context: Context, project: str, name: str) -> None:
    if _registry_in_any_project(context, name).project != project:
        raise _no_registry()


def _parse_request(document: object) -> CheckRequest:
    try:
        return CheckRequest.model_validate(document)
    except ValidationError as error:
        detail = (
            'Name a version, as in {"model": "credit", "model_version": "3"}, and nothing else but '
            "its `workspace`."
        )
        faults = [explain(cause) for cause in error.errors() if cause["type"] != "extra_forbidden"]
        raise Invalid("invalid_version", detail, faults) from None


def _workspace(registry: Registry, named: str | None) -> str:
    if registry.workspace and named not in (None, registry.workspace):
        raise Invalid(
            "other_workspace",
            f"This registry serves only the workspace {registry.workspace!r}. The operator can add "
            f"another for {named!r}.",
        )
    return named or registry.workspace or DEFAULT_WORKSPACE


def _add_check(
    context: Context, name: str, wanted: CheckRequest, cause: str, cause_id: bytes
) -> Row | None:
    """Queue a check of a version. Returns None if this cause and id have added one before."""
    registry = context.settings.mlflow[name]
    version = _workspace(registry, wanted.workspace), wanted.model, wanted.model_version
    with context.database.write() as connection:
        check = _queue(connection, registry.project, name, version, cause, cause_id)
    context.signals.queued("registry")
    return check


def _queue(
    connection: sa.Connection,
    project: str,
    name: str,
    version: tuple[str, str, str],
    cause: str,
    cause_id: bytes,
) -> Row | None:
    workspace, model, number = version
    check = registry_checks.insert(
        connection,
        project,
        id=str(uuid.uuid4()),
        registry=name,
        cause=cause,
        cause_id=hashlib.sha256(cause_id).hexdigest(),
        workspace=workspace,
        model=model,
        version=number,
    )
    if check:
        # All versions of a model share one job, so that two never race to move its alias.
        jobs.enqueue(connection, "registry", orjson.dumps([name, model]).decode(), project)
    return check


def follow_review(context: Context, connection: sa.Connection, audit: Row, review_id: str) -> None:
    """If the audit came from a registry, have its alias looked at in the light of the review."""
    check = registry_checks.of_audit(connection, audit.project, audit)
    if check and (registry := context.settings.mlflow.get(check.registry)) and registry.alias:
        version = check.workspace, check.model, check.version
        _queue(connection, audit.project, check.registry, version, "review", review_id.encode())


def receive_event(context: Context, name: str, headers: Mapping[str, str], body: bytes) -> Receipt:
    registry = _registry_in_any_project(context, name)
    secret = registry.webhook_secret.get_secret_value()
    delivery_id = mlflow_events.verify(secret, headers, body, time.time())
    data = mlflow_events.created_version(body)
    if data is None:
        detail = "The signature is good. Only model_version.created starts an audit."
        return Receipt(outcome="ignored", detail=detail)
    # An event without a workspace comes from a server that has none.
    workspace = _workspace(registry, data["workspace"] or DEFAULT_WORKSPACE)
    if mlflow_events.is_test_call(data):
        detail = "bop-audit got the test call, and its signature is good. The webhook is ready."
        return Receipt(outcome="test", detail=detail)
    wanted = _parse_request(
        {"model": data.get("name"), "model_version": data.get("version"), "workspace": workspace}
    )
    if _add_check(context, name, wanted, "event", delivery_id.encode()):
        return Receipt(outcome="queued", detail="The version will be audited and tagged.")
    return Receipt(outcome="repeat", detail="This delivery was stored before.")


def request_check(context: Context, project: str, name: str, document: object) -> dict[str, Any]:
    _require_registry(context, project, name)
    check = _add_check(context, name, _parse_request(document), "request", uuid.uuid4().bytes)
    assert check is not None  # a random cause id cannot have been seen before
    return _describe(check)


def sweep(context: Context, name: str) -> None:
    """Add a check for each recent version that has none. Any number of workers may do so."""
    registry = context.settings.mlflow[name]
    with context.database.read() as connection:
        known = {DEFAULT_WORKSPACE, *registry_checks.workspaces_in_any_project(connection, name)}
    since = (time.time() - registry.sweep_days * 86_400) * 1000
    # No workspace and no version may keep the others from their checks.
    for workspace in [registry.workspace] if registry.workspace else sorted(known):
        try:
            with mlflow_http.connect(registry, workspace) as client:
                newest = mlflow_client.newest_versions(client)
                recent = list(takewhile(lambda version: version.created_at >= since, newest))
        except AuditError as error:
            log.warning("sweep_failed", registry=name, workspace=workspace, exc_info=error)
            continue
        for version in reversed(recent):
            try:
                _cover(context, name, version)
            except Invalid as error:
                log.warning("version_not_swept", registry=name, exc_info=error)


def _cover(context: Context, name: str, version: mlflow_client.Version) -> None:
    with context.database.read() as connection:
        known = registry_checks.of_version_in_any_project(
            connection, name, version.workspace, version.name, version.number
        )
    if any(c.status in OPEN or c.version_created_at == version.created_at for c in known):
        return
    wanted = _parse_request(
        {"model": version.name, "model_version": version.number, "workspace": version.workspace}
    )
    # Every worker derives the same id from the version, so only one adds the check.
    identity = {"registry": name, "model": version.full_name, "version": version.number}
    _add_check(context, name, wanted, "sweep", orjson.dumps([identity, version.created_at]))


def _describe(check: Row) -> dict[str, Any]:
    return {
        "id": check.id,
        "model": check.model,
        "model_version": check.version,
        "workspace": check.workspace,
        "cause": check.cause,
        "created_at": documents.timestamp(check.created_at),
        "status": check.status,
        "detail": check.detail,
        "audit_id": check.audit_id,
    }


def _find(connection: sa.Connection, project: str, name: str, check_id: str) -> Row | None:
    if not re.fullmatch(ID_PATTERN, check_id):
        return None
    return registry_checks.find(connection, project, name, check_id)


def get_check(context: Context, project: str, name: str, check_id: str) -> dict[str, Any]:
    _require_registry(context, project, name)
    with context.database.read() as connection:
        check = _find(connection, project, name, check_id)
    if check is None:
        raise NotFound("check_not_found", "This registry has no check with this id: see its list.")
    return _describe(check)


def list_checks(context: Context, project: str, name: str, query: CheckQuery) -> dict[str, Any]:
    _require_registry(context, project, name)
    with context.database.read() as connection:
        find = partial(registry_checks.find, connection, project, name)
        last = documents.row_at(query.cursor, ID_PATTERN, find)
        rows = registry_checks.newest(
            connection,
            project,
            name,
            model=query.model,
            version=query.model_version,
            older_than=last,
            limit=query.limit + 1,
        )
    return documents.page([_describe(row) for row in rows[: query.limit]], rows)
