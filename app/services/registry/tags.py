"""Write a check's progress and answer as tags on its version.

Tags change one at a time, in an order that never lets an unfinished check look like a pass.
"""

import httpx

from app.config.registry import Registry
from app.integrations import mlflow_client
from app.integrations.mlflow_client import Version
from app.services.audits.reports import render_report
from app.services.context import Context
from app.services.registry.files import FOLDER, tree_with_spec
from app.services.runtime.logs import log
from bop_audit.errors import AuditError
from bop_audit.schemas.audit import Audit

_PREFIX = "bop_audit."


def _set_tags(client: httpx.Client, version: Version, /, **tags: object) -> None:
    for key, value in tags.items():
        if value is not None:
            mlflow_client.set_tag(client, version, _PREFIX + key, str(value))


def clear(client: httpx.Client, version: Version) -> None:
    """Remove the tags that a copy inherited or an earlier check left, starting with the verdict."""
    ours = [key for key in version.tags if key.startswith(_PREFIX)]
    for key in sorted(ours, key=lambda key: key != f"{_PREFIX}verdict"):
        mlflow_client.delete_tag(client, version, key)


def mark(client: httpx.Client, version: Version, status: str, error: str | None = None) -> None:
    clear(client, version)
    _set_tags(client, version, error=error[:1000] if error else None, status=status)


def publish(
    registry: Registry, client: httpx.Client, version: Version, audit: Audit, report: str | None
) -> None:
    """Write the answer. The status goes last, so whoever sees `succeeded` finds the other tags."""
    assert audit.result is not None
    bop, verdict = audit.result.bop, audit.result.verdict
    _set_tags(
        client,
        version,
        audit_id=audit.id,
        model=version.name,
        version=version.number,
        policy=audit.policy,
        attempt=audit.attempt,
        metric=audit.spec.metric,
        required_gain=audit.spec.required_gain,
        estimate=bop.estimate if bop else None,
        lower=bop.lower if bop else None,
        upper=bop.upper if bop else None,
        guaranteed=None if verdict is None else str(bool(audit.result.guaranteed)).lower(),
        report=report,
        verdict=verdict or "none",
    )
    if registry.alias and verdict == "certified":
        mlflow_client.advance_alias(client, version, registry.alias)
    elif registry.alias:
        mlflow_client.withdraw_alias(client, version, registry.alias)
    _set_tags(client, version, status="succeeded")


def upload_report(
    context: Context, client: httpx.Client, version: Version, audit: Audit
) -> str | None:
    # Copies of a version share their files, so each report is named after its own audit.
    path = f"{FOLDER}/reports/{audit.id}.html"
    try:
        tree = tree_with_spec(client, version)
        page = render_report(context, audit.project, audit.id).encode()
        return path if tree and mlflow_client.upload(client, tree, path, page) else None
    except AuditError as error:
        log.warning("report_not_uploaded", audit_id=audit.id, exc_info=error)
        return None
