"""Tell each project's receivers when an audit finishes or is reviewed, or a monitor has news.

An event may be sent more than once. It keeps its id, so that a receiver can ignore a repeat.
"""

import random
import re
import uuid
from collections import defaultdict
from functools import partial
from typing import Any

import orjson
import sqlalchemy as sa

from app.integrations.webhooks import Answer, send
from app.queries import DeliveryQuery
from app.services import documents, paging
from app.services.context import Context
from app.services.runtime.logs import log
from app.storage import deliveries, jobs
from app.storage.jobs import Lease, LeaseLost
from app.storage.schema import Row
from bop_audit.errors import NotFound

_LONGEST_PAUSE_SECONDS = 3600
_ID = r"msg_[0-9a-f]{32}"


def queue_event(
    context: Context,
    connection: sa.Connection,
    project: str,
    event: str,
    at: int,
    data: dict[str, Any],
    *,
    audit_id: str | None = None,
    monitor: str | None = None,
) -> int:
    """Add an event for each receiver to the caller's transaction, and return their number."""
    receivers = context.settings.project(project).webhooks
    payload = {"type": event, "timestamp": documents.timestamp(at), "data": data}
    for receiver in receivers:
        delivery_id = f"msg_{uuid.uuid4().hex}"
        values = {"id": delivery_id, "receiver": receiver, "audit_id": audit_id, "monitor": monitor}
        values |= {"event": event, "payload": orjson.dumps(payload).decode()}
        deliveries.insert(connection, project, values, context.settings.webhook_give_up_seconds)
        jobs.enqueue(connection, "webhook", delivery_id, project)
    return len(receivers)


def forget_events(
    connection: sa.Connection, project: str, audit_id: str | None = None, monitor: str | None = None
) -> None:
    """Delete the deliveries about what is erased, because their payloads repeat its results."""
    for delivery_id in deliveries.ids_about(connection, project, audit_id, monitor):
        jobs.withdraw(connection, project, "webhook", delivery_id)
        deliveries.delete(connection, project, delivery_id)


def deliver(context: Context, lease: Lease) -> None:
    settings = context.settings
    delivery = _leased_delivery(context, lease)
    if receiver := settings.project(delivery.project).webhooks.get(delivery.receiver):
        answer = send(receiver, delivery.id, delivery.payload, settings.webhook_timeout_seconds)
    else:
        answer = Answer(None, "The receiver is no longer in the operator's settings.")
    if answer.is_gone:
        log.warning("receiver_gone", project=delivery.project, receiver=delivery.receiver)
    _record_attempt(context, lease, delivery, answer)


def record_crashes(context: Context, lease: Lease) -> None:
    """Count repeated crashes of the worker as one failed attempt. The usual retries continue."""
    answer = Answer(None, "The worker broke off while sending. See its log.")
    _record_attempt(context, lease, _leased_delivery(context, lease), answer)


def _leased_delivery(context: Context, lease: Lease) -> Row:
    with context.database.read() as connection:
        delivery = deliveries.find_in_any_project(connection, lease.subject)
    if delivery is None:
        raise LeaseLost
    return delivery


def _record_attempt(context: Context, lease: Lease, delivery: Row, answer: Answer) -> None:
    with context.database.write() as connection:
        if answer.error and not answer.is_gone and delivery.ms_left > 0:
            pause = context.settings.webhook_retry_seconds * 2 ** min(delivery.failures, 32)
            # Jitter, so that a receiver that comes back does not get every event at once.
            pause = min(pause, _LONGEST_PAUSE_SECONDS) * random.uniform(0.5, 1)
            pause = min(max(pause, answer.retry_after), delivery.ms_left / 1000)
            jobs.release(connection, lease, pause, tries=0)
            deliveries.update(
                connection, delivery.project, delivery.id, failures=delivery.failures + 1
            )
        else:
            jobs.complete(connection, lease)
            status = "failed" if answer.error else "delivered"
            deliveries.update(connection, delivery.project, delivery.id, status=status)
        deliveries.add_attempt_in_any_project(
            connection, delivery.id, answer.http_status, answer.error
        )


def _require_delivery(connection: sa.Connection, project: str, delivery_id: str) -> Row:
    well_formed = re.fullmatch(_ID, delivery_id)
    row = deliveries.find(connection, project, delivery_id) if well_formed else None
    if row is None:
        raise NotFound(
            "delivery_not_found",
            "Your project has no delivery with this id: see GET /v1/webhooks/deliveries.",
        )
    return row


def _describe(connection: sa.Connection, project: str, rows: list[Row]) -> list[dict[str, Any]]:
    attempts = defaultdict(list)
    for attempt in deliveries.attempts(connection, project, [row.id for row in rows]):
        attempts[attempt.delivery_id].append(
            {
                "at": documents.timestamp(attempt.at),
                "http_status": attempt.http_status,
                "error": attempt.error,
            }
        )
    return [
        {
            "id": row.id,
            "audit_id": row.audit_id,
            "monitor": row.monitor,
            "receiver": row.receiver,
            "event": row.event,
            "status": row.status,
            "created_at": documents.timestamp(row.created_at),
            "attempts": attempts[row.id],
        }
        for row in rows
    ]


def list_deliveries(context: Context, project: str, query: DeliveryQuery) -> dict[str, Any]:
    with context.database.snapshot() as connection:
        last = paging.last_row(query, partial(deliveries.find, connection, project))
        rows = deliveries.newest(
            connection,
            project,
            audit_id=query.audit_id,
            monitor=query.monitor,
            status=query.status,
            older_than=last,
            limit=query.limit + 1,
        )
        described = {each["id"]: each for each in _describe(connection, project, rows)}
    return paging.page(rows, query, lambda row: described[row.id])


def resend(context: Context, project: str, delivery_id: str) -> dict[str, Any]:
    with context.database.write() as connection:
        _require_delivery(connection, project, delivery_id)
        jobs.withdraw(connection, project, "webhook", delivery_id)
        jobs.enqueue(connection, "webhook", delivery_id, project)
        deliveries.restart(
            connection, project, delivery_id, context.settings.webhook_give_up_seconds
        )
        restarted = _require_delivery(connection, project, delivery_id)
        [delivery] = _describe(connection, project, [restarted])
    context.signals.queued("webhook")
    return delivery
