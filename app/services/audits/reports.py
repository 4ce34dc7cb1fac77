"""Stored audits in the forms that people read."""

from collections.abc import Iterator
from typing import Literal

from app.services import documents
from app.services.audits import stored
from app.services.context import Context
from bop_audit.report.html import render_html
from bop_audit.report.markdown import render_markdown
from bop_audit.report.spreadsheet import csv_chunks
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.spec import Spec

ReportFormat = Literal["html", "markdown"]


def render_report(
    context: Context,
    project: str,
    audit_id: str,
    *,
    format: ReportFormat = "html",
    min_group_size: int = 0,
) -> str:
    row = stored.get_succeeded(context, project, audit_id)
    audit = Audit.model_validate_json(documents.whole_audit(row))
    render = render_html if format == "html" else render_markdown
    return render(audit, stored.all_groups(context, row), min_group_size=min_group_size)


def export_groups(
    context: Context, project: str, audit_id: str, *, min_group_size: int = 0
) -> Iterator[bytes]:
    """The audit is looked up at once, so that a refusal comes before the first byte."""
    row = stored.get_succeeded(context, project, audit_id)
    spec = Spec.model_validate_json(row.spec)
    return csv_chunks(spec, stored.all_groups(context, row), min_group_size=min_group_size)
