"""Stored audits and monitors in the forms that people and serving code read.

Child processes render them, and read the database themselves, so that a request which waits for
one holds nothing.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, Literal

import orjson
from pydantic import BaseModel

from app.config.settings import Settings
from app.services import documents
from app.services.audits import stored
from app.services.context import Context
from app.services.monitors import stored as monitors
from app.services.runtime import children
from app.storage import schema
from bop_audit.monitors import history, state
from bop_audit.monitors.estimates import Estimates
from bop_audit.report.html import render_monitor
from bop_audit.report.spreadsheet import csv_chunks
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.monitor import Batch, Monitor
from bop_audit.schemas.spec import Spec

ReportFormat = Literal["html", "markdown"]
View = Callable[..., str | BaseModel]
_GROUPS_IN_A_TASK = 1024  # few enough to count as small work
_SHOWING = children.Activity("Showing this audit", "Page through the audit's `/groups` instead.")
_SHOWING_MONITOR = children.Activity(
    "Showing this monitor", "It shows its first 100 groups itself."
)
_BATCHES_LISTED = 10


def render(context: Context, project: str, page: Callable[..., str], *arguments: Any) -> str:
    """Call one of the pages below in a child process, with a context, the project and the rest."""
    activity = _SHOWING if page is audit_page else _SHOWING_MONITOR
    settings = context.settings
    return children.run(settings, project, activity, _render, settings, page, project, *arguments)


def _render(settings: Settings, page: Callable[..., str], *arguments: Any) -> str:
    context = Context(settings)
    with closing(context.database):
        return page(context, *arguments)


def audit_page(
    context: Context,
    project: str,
    view: View,
    audit_ids: Sequence[str],
    options: Mapping[str, Any] | None = None,
) -> str:
    """Call `view` with each of these audits and its groups, and then with the `options`."""
    arguments: list[object] = []
    for audit_id in audit_ids:
        row = stored.get_succeeded(context, project, audit_id)
        audit = Audit.model_validate_json(documents.whole_audit(row))
        arguments += [audit, map(orjson.loads, stored.all_groups(context, row))]
    shown = view(*arguments, **options or {})
    return shown if isinstance(shown, str) else shown.model_dump_json()


def monitor_page(context: Context, project: str, name: str, min_group_size: int) -> str:
    with context.database.snapshot() as connection:
        row = monitors.require_kept(connection, project, name, "state")
        monitor = Monitor.model_validate(documents.monitor(row))
        series = (monitor.group_count or 0) * len(monitor.spec.conditions)
        alarm_number = monitor.alarm.number if monitor.alarm else None
        numbers = history.numbers_to_plot(row.batches, series, alarm_number)
        batches, number = monitors.counted_batches(connection, row), schema.monitor_batches.c.number
        plotted = batches.where(number.in_(numbers)).with_columns("point").all()
        last = batches.all(number.desc(), limit=_BATCHES_LISTED)
    points = {batch.number: batch.point for batch in plotted}
    groups = Estimates.of(monitor.spec, state.decode(row.state)).records()
    latest = [Batch.model_validate(documents.batch(batch)) for batch in last]
    return render_monitor(monitor, groups, points, latest, min_group_size=min_group_size)


def monitor_groups_page(context: Context, project: str, name: str, start: int, limit: int) -> str:
    with context.database.read() as connection:
        row = monitors.require_kept(connection, project, name, "state")
    estimates = Estimates.of(Spec.model_validate_json(row.spec), state.decode(row.state))
    positions = range(len(estimates.state.groups))[start:]
    following = str(start + limit) if len(positions) > limit else None
    items = list(estimates.records(positions[:limit]))
    return orjson.dumps({"items": items, "next_cursor": following}).decode()


def export_groups(
    context: Context, project: str, audit_id: str, *, min_group_size: int = 0
) -> Iterator[bytes]:
    """The audit is looked up at once, so that a refusal comes before the first byte."""
    row = stored.get_succeeded(context, project, audit_id)

    def chunks() -> Iterator[bytes]:
        groups, is_first = stored.all_groups(context, row), True
        while (some := list(islice(groups, _GROUPS_IN_A_TASK))) or is_first:
            arguments = row.spec, some, min_group_size, is_first
            yield children.run(context.settings, project, _SHOWING, _csv_lines, *arguments)
            is_first = False

    return chunks()


def _csv_lines(spec: str, groups: list[bytes], min_group_size: int, with_header: bool) -> bytes:
    header, *lines = csv_chunks(
        Spec.model_validate_json(spec), map(orjson.loads, groups), min_group_size=min_group_size
    )
    return b"".join([header, *lines] if with_header else lines)
