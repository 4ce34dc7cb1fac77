"""Readiness, and the metrics that come from the database and so cover every worker."""

from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

import sqlalchemy as sa
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from app.services.context import Context
from app.services.runtime.scratch import scratch_folder
from app.storage import jobs, migrations, schema
from app.storage.database import Database
from app.storage.rows import rows_in_any_project
from bop_audit.errors import Unavailable
from bop_audit.schemas.result_base import VERDICTS


def check_ready(context: Context) -> None:
    """Raise unless an upload could be received and stored."""
    with scratch_folder(context.settings) as folder:
        (folder / "probe").write_bytes(b"0")
    check_database(context)


def check_database(context: Context) -> None:
    """Raise unless the database answers and has this version's schema."""
    with context.database.read() as connection:
        current = migrations.is_current(connection)
    if not current:
        raise Unavailable(
            "schema_mismatch",
            "The database's schema is not this version's. Run `bop-audit migrate`, or upgrade "
            "this process if the schema is newer.",
        )


class SharedMetrics(Collector):
    def __init__(self, database: Database | None, project: str | None = None) -> None:
        """`database` is None if it is known to be away, which spares waiting for it again.

        With a `project`, verdicts are left out if any of them could be another's.
        """
        self._database, self._project = database, project

    def collect(self) -> Iterator[Metric]:
        found: list[Metric] = []
        if self._database:
            with suppress(Unavailable):
                found = list(self._read(self._database))
        yield GaugeMetricFamily("bop_database_up", "Whether the database answers.", bool(found))
        yield from found

    def _read(self, database: Database) -> Iterator[Metric]:
        with database.read() as connection:
            backlog = {row.kind: row for row in jobs.backlog(connection)}
            totals = rows_in_any_project(connection, schema.job_totals).all()
            shows_verdicts = not self._project or _is_only_project(connection, self._project)

        depth = GaugeMetricFamily("bop_queue_depth", "Jobs waiting or running.", labels=["kind"])
        age = GaugeMetricFamily("bop_queue_age_seconds", "The oldest job's age.", labels=["kind"])
        for kind in get_args(jobs.Kind):
            row = backlog.get(kind)
            depth.add_metric([kind], row.depth if row else 0)
            age.add_metric([kind], row.age_ms / 1000 if row else 0)
        yield depth
        yield age

        verdicts = CounterMetricFamily("bop_verdicts", "Succeeded audits.", labels=["verdict"])
        for verdict in (*VERDICTS, "none"):
            verdicts.add_metric([verdict], sum(t.jobs for t in totals if t.outcome == verdict))
        if shows_verdicts:
            yield verdicts
        failed = sum(t.jobs for t in totals if t.outcome == "failed")
        yield CounterMetricFamily("bop_audits_failed", "Failed audits.", value=failed)

        buckets = [
            (str(edge / 1000), sum(t.jobs for t in totals if t.bucket_ms <= edge))
            for edge in jobs.BUCKETS_MS
        ]
        yield HistogramMetricFamily(
            "bop_job_seconds",
            "The time from taking an audit's job to storing its result.",
            buckets=[*buckets, ("+Inf", sum(t.jobs for t in totals))],
            sum_value=sum(t.total_ms for t in totals) / 1000,
        )


def _is_only_project(connection: sa.Connection, project: str) -> bool:
    """Whether no other project has an audit. Each end of the index takes one look-up."""
    ends = (sa.func.min(schema.audits.c.project), sa.func.max(schema.audits.c.project))
    return all(connection.scalar(sa.select(end)) in (None, project) for end in ends)
