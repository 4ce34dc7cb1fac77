"""A monitor's report, and the list of all its groups.

Child processes work them out, and read the database themselves, so that a request which waits for
one holds nothing.
"""

from contextlib import closing
from functools import partial

import orjson

from app.config.settings import Settings
from app.queries import PageQuery
from app.services import documents, paging
from app.services.context import Context
from app.services.monitors import computing, stored
from app.services.runtime import children
from app.storage import monitors
from bop_audit.monitors import history, state
from bop_audit.monitors.estimates import Estimates
from bop_audit.report.html import render_monitor
from bop_audit.schemas.monitor import Batch, Monitor

_BATCHES_LISTED = 10
_FIX = "The monitor itself shows its first 100 groups."


def render_report(context: Context, project: str, name: str, min_group_size: int) -> str:
    render = partial(_report, context.settings, project, name, min_group_size)
    task = children.Task(render, project, "Rendering this report", _FIX)
    return children.run(context.settings, task)


def _report(settings: Settings, project: str, name: str, min_group_size: int) -> str:
    with closing(Context(settings).database) as database, database.snapshot() as connection:
        row = stored.require_kept(connection, project, name, with_state=True)
        monitor = Monitor.model_validate(documents.monitor(row))
        series = (monitor.group_count or 0) * len(monitor.spec.conditions)
        alarm_number = monitor.alarm.number if monitor.alarm else None
        numbers = history.numbers_to_plot(row.batches, series, alarm_number)
        points = monitors.points(connection, project, row.id, numbers)
        last = monitors.batches(
            connection, project, row.id, last=row.batches, limit=_BATCHES_LISTED
        )
    groups = Estimates.of(monitor.spec, state.decode(row.state)).records()
    latest = [Batch.model_validate(documents.batch(batch)) for batch in last]
    return render_monitor(monitor, groups, points, latest, min_group_size=min_group_size)


def render_groups(context: Context, project: str, name: str, query: PageQuery) -> str:
    start = paging.position(query)
    page = partial(_groups, context.settings, project, name, start, query.limit)
    task = children.Task(page, project, "Listing these groups", _FIX)
    return children.run(context.settings, task)


def _groups(settings: Settings, project: str, name: str, start: int, limit: int) -> str:
    with closing(Context(settings).database) as database, database.read() as connection:
        row = stored.require_kept(connection, project, name, with_state=True)
    estimates = Estimates.of(computing.terms_of(row).spec, state.decode(row.state))
    positions = range(len(estimates.state.groups))[start:]
    following = str(start + limit) if len(positions) > limit else None
    items = list(estimates.records(positions[:limit]))
    return orjson.dumps({"items": items, "next_cursor": following}).decode()
