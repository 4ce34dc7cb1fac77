"""Stored audits in the forms that people and serving code read. Child processes render them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from typing import Any, Literal

import orjson

from app.config.settings import Settings
from app.services import documents
from app.services.audits import stored
from app.services.context import Context
from app.services.runtime import children
from bop_audit.analysis.comparison import compare
from bop_audit.report.html import render_html
from bop_audit.report.markdown import render_markdown
from bop_audit.report.spreadsheet import csv_chunks
from bop_audit.rollouts import rollout_of
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.spec import Spec

ReportFormat = Literal["html", "markdown"]
_GROUPS_IN_A_TASK = 1024  # few enough to count as small work
_FIX = "Page through the audit's `/groups` instead."


def render_report(
    context: Context,
    project: str,
    audit_id: str,
    *,
    format: ReportFormat = "html",
    min_group_size: int = 0,
) -> str:
    render = partial(_render, context.settings, project, audit_id, format, min_group_size)
    task = children.Task(render, project, "Rendering this report", _FIX)
    return children.run(context.settings, task)


def _render(
    settings: Settings, project: str, audit_id: str, format: ReportFormat, min_group_size: int
) -> str:
    render = render_html if format == "html" else render_markdown
    with _opened(settings, project, audit_id) as (audit, groups):
        return render(audit, groups, min_group_size=min_group_size)


@contextmanager
def _opened(
    settings: Settings, project: str, audit_id: str
) -> Iterator[tuple[Audit, Iterator[dict[str, Any]]]]:
    # The child reads the groups itself. Each waiting request would otherwise hold all of them.
    context = Context(settings)
    with closing(context.database):
        row = stored.get_succeeded(context, project, audit_id)
        audit = Audit.model_validate_json(documents.whole_audit(row))
        yield audit, map(orjson.loads, stored.all_groups(context, row))


def render_rollout(context: Context, project: str, audit_id: str) -> str:
    write = partial(_rollout, context.settings, project, audit_id)
    task = children.Task(write, project, "Writing this rollout", _FIX)
    return children.run(context.settings, task)


def _rollout(settings: Settings, project: str, audit_id: str) -> str:
    with _opened(settings, project, audit_id) as (audit, groups):
        return rollout_of(audit, groups).model_dump_json()


def render_comparison(
    context: Context, project: str, audit_id: str, other_id: str, start: int, limit: int
) -> str:
    write = partial(_comparison, context.settings, project, audit_id, other_id, start, limit)
    task = children.Task(write, project, "Comparing these audits", _FIX)
    return children.run(context.settings, task)


def _comparison(
    settings: Settings, project: str, audit_id: str, other_id: str, start: int, limit: int
) -> str:
    with (
        _opened(settings, project, audit_id) as first,
        _opened(settings, project, other_id) as second,
    ):
        return compare(*first, *second, start, limit).model_dump_json()


def export_groups(
    context: Context, project: str, audit_id: str, *, min_group_size: int = 0
) -> Iterator[bytes]:
    """The audit is looked up at once, so that a refusal comes before the first byte."""
    row = stored.get_succeeded(context, project, audit_id)

    def chunks() -> Iterator[bytes]:
        groups, is_first = stored.all_groups(context, row), True
        while (some := list(islice(groups, _GROUPS_IN_A_TASK))) or is_first:
            write = partial(_csv_lines, row.spec, some, min_group_size, with_header=is_first)
            yield children.run(
                context.settings, children.Task(write, project, "Writing this file", _FIX)
            )
            is_first = False

    return chunks()


def _csv_lines(spec: str, groups: list[bytes], min_group_size: int, *, with_header: bool) -> bytes:
    header, *lines = csv_chunks(
        Spec.model_validate_json(spec), map(orjson.loads, groups), min_group_size=min_group_size
    )
    return b"".join([header, *lines] if with_header else lines)
