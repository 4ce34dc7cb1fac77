"""Stored audits in the forms that people read."""

from collections.abc import Iterator
from typing import Literal

from app.report.html import render_html
from app.report.markdown import render_markdown
from app.report.spreadsheet import csv_chunks
from app.schemas.audit import Audit
from app.schemas.spec import Spec
from app.services import audits, documents
from app.services.context import Context

ReportFormat = Literal["html", "markdown"]


def render_report(
    context: Context,
    project: str,
    audit_id: str,
    *,
    format: ReportFormat = "html",
    min_group_size: int = 0,
) -> str:
    row = audits.get_succeeded(context, project, audit_id)
    audit = Audit.model_validate_json(documents.whole_audit(row))
    render = render_html if format == "html" else render_markdown
    return render(audit, audits.all_groups(context, row), min_group_size=min_group_size)


def export_groups(
    context: Context, project: str, audit_id: str, *, min_group_size: int = 0
) -> Iterator[bytes]:
    """The audit is looked up at once, so that a refusal comes before the first byte."""
    row = audits.get_succeeded(context, project, audit_id)
    spec = Spec.model_validate_json(row.spec)
    return csv_chunks(spec, audits.all_groups(context, row), min_group_size=min_group_size)
