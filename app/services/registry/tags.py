"""Write a check's progress and answer as tags on its version.

Tags change one at a time, in an order that never lets an unfinished check look like a pass.
"""

import httpx

from app.integrations import mlflow_artifacts, mlflow_client
from app.integrations.mlflow_client import Refused, Version
from app.services import reports
from app.services.context import Context
from app.services.registry import submission
from app.services.runtime.logs import log
from bop_audit.errors import AuditError
from bop_audit.report.html import render_html
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.registry import BASELINE_KEY, BASELINE_VERSION_KEY

_PREFIX = "bop_audit."


def _answer(version: Version, audit: Audit) -> dict[str, object]:
    """The tags of a result, in the order of writing. One whose value is None is left out."""
    assert audit.result is not None
    bop, verdict = audit.result.bop, audit.result.verdict
    return {
        "audit_id": audit.id,
        "model": version.name,
        "version": version.number,
        "baseline": audit.metadata.get(BASELINE_KEY),
        "baseline_version": audit.metadata.get(BASELINE_VERSION_KEY),
        "policy": audit.policy,
        "attempt": audit.attempt,
        "metric": audit.spec.metric,
        "required_gain": audit.spec.required_gain,
        "estimate": bop.estimate if bop else None,
        "lower": bop.lower if bop else None,
        "upper": bop.upper if bop else None,
        "guaranteed": None if verdict is None else str(bool(audit.result.guaranteed)).lower(),
        "action": audit.result.decision.action if audit.result.decision else None,
        "verdict": verdict or "none",
    }


def _set_tags(client: httpx.Client, version: Version, /, **tags: object) -> None:
    for key, value in tags.items():
        if value is not None:
            mlflow_client.set_tag(client, version, _PREFIX + key, str(value))


def _clear(client: httpx.Client, version: Version) -> None:
    """Remove the tags that a copy inherited or an earlier check left, starting with the verdict.

    Deleting a tag needs more rights than setting one, and must not be what ends a pass.
    """
    old = {
        key.removeprefix(_PREFIX): value
        for key, value in version.tags.items()
        if key.startswith(_PREFIX)
    }
    if "verdict" in old:
        _set_tags(client, version, verdict="none")
    if old.pop("status", "pending") != "pending":
        _set_tags(client, version, status="pending")
    for key, value in old.items():
        try:
            mlflow_client.delete_tag(client, version, _PREFIX + key)
        except Refused as error:
            if error.status != 403:
                raise
            if value and key != "verdict":
                _set_tags(client, version, **{key: ""})


def finish(client: httpx.Client, version: Version, status: str, error: str | None = None) -> None:
    """The status goes last, so whoever sees it finds the other tags."""
    _set_tags(client, version, error=error[:1000] if error else None, status=status)


def mark(client: httpx.Client, version: Version, status: str, error: str | None = None) -> None:
    """Leave a status, and no answer."""
    _clear(client, version)
    finish(client, version, status, error)


def rename(client: httpx.Client, version: Version) -> None:
    """Keep the tag `model` true of a version whose model was renamed."""
    if version.tags.get(f"{_PREFIX}model"):
        _set_tags(client, version, model=version.name)


def write_answer(client: httpx.Client, version: Version, audit: Audit, report: str | None) -> None:
    _set_tags(client, version, report=report, **_answer(version, audit))


def upload_report(
    context: Context, client: httpx.Client, version: Version, audit: Audit
) -> str | None:
    # Copies of a version share their files, so each report is named after its own audit.
    name = f"{submission.REPORTS}/{audit.id}.html"
    try:
        if located := submission.locate(client, version):
            view = reports.audit_page, render_html, [audit.id]
            page = reports.render(context, audit.project, *view).encode()
            if mlflow_artifacts.upload(client, located[0], name, page):
                return f"{located[0].path}/{name}"
    except AuditError as error:
        log.warning("report_not_uploaded", audit_id=audit.id, exc_info=error)
    return None
