"""Take a registry's events and users' requests for a check, and show what became of them."""

import time
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from app.config.registry import Registry
from app.integrations import mlflow_events
from app.integrations.mlflow_client import Version
from app.queries import CheckQuery
from app.services import documents, paging
from app.services.context import Context
from app.services.registry import queue
from app.storage import registry_checks, schema
from app.storage.rows import rows_of
from app.storage.schema import Row
from bop_audit.errors import Invalid, NotFound
from bop_audit.schemas.registry import ALIAS_ONLY, DEFAULT_WORKSPACE, CheckRequest, Receipt
from bop_audit.schemas.spec_checks import explain


def _registry(context: Context, name: str, project: str | None) -> Registry:
    """`project` is None for an event, which carries the registry's signature and no key."""
    registry = context.settings.mlflow.get(name)
    if registry is None or project not in (None, registry.project):
        raise NotFound(
            "registry_not_found",
            "There is no registry of this name. The operator adds one under [mlflow.NAME].",
        )
    return registry


def parse_request(document: object) -> CheckRequest:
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


def add_check(
    context: Context, name: str, wanted: CheckRequest, cause: str, cause_id: bytes | None = None
) -> Row | None:
    """Queue a check of a version. Returns None if this cause and id have added one before."""
    registry = context.settings.mlflow[name]
    workspace = _workspace(registry, wanted.workspace)
    version = {"workspace": workspace, "model": wanted.model, "version": wanted.model_version}
    with context.database.write() as connection:
        return queue.add_check(
            connection, registry.project, cause_id, registry=name, cause=cause, **version
        )


def auditing_checks(context: Context, registry: str, version: Version) -> list[Row]:
    """The checks that set out to audit a version of this name and number, oldest first."""
    same = {"workspace": version.workspace, "model": version.name, "version": version.number}
    with context.database.read() as connection:
        found = registry_checks.of_registry(connection, registry, **same)
    return [check for check in found if check.cause not in ALIAS_ONLY]


def covers(checks: list[Row], version: Version) -> bool:
    """Whether the last of these checks to find a version by that name found this very one."""
    found = [c for c in checks if c.version_created_at is not None and c.status != "not_found"]
    return bool(found) and found[-1].version_created_at == version.created_at


def receive_event(context: Context, name: str, headers: Mapping[str, str], body: bytes) -> Receipt:
    registry = _registry(context, name, None)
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
    wanted = parse_request(
        {"model": data.get("name"), "model_version": data.get("version"), "workspace": workspace}
    )
    if add_check(context, name, wanted, "event", delivery_id.encode()):
        return Receipt(outcome="queued", detail="The version will be audited and tagged.")
    return Receipt(outcome="repeat", detail="This delivery was stored before.")


def request_check(context: Context, project: str, name: str, document: object) -> dict[str, Any]:
    _registry(context, name, project)
    check = add_check(context, name, parse_request(document), "request")
    assert check is not None  # a random cause id cannot have been seen before
    return _describe(check)


def _describe(check: Row) -> dict[str, Any]:
    named = {"id": check.id, "model": check.model, "model_version": check.version}
    return named | documents.columns(
        check, "workspace", "cause", "created_at", "status", "detail", "audit_id"
    )


def get_check(context: Context, project: str, name: str, check_id: str) -> dict[str, Any]:
    _registry(context, name, project)
    with context.database.read() as connection:
        check = rows_of(
            connection, project, schema.registry_checks, registry=name, id=check_id
        ).first()
    if check is None:
        raise NotFound("check_not_found", "This registry has no check with this id: see its list.")
    return _describe(check)


def list_checks(context: Context, project: str, name: str, query: CheckQuery) -> dict[str, Any]:
    _registry(context, name, project)
    with context.database.read() as connection:
        rows = rows_of(connection, project, schema.registry_checks, registry=name)
        return paging.newest(rows, query, _describe, **query.filters(model_version="version"))
