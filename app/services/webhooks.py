"""Tell each project's receivers when an audit finishes or is reviewed, or a monitor has news.

An event may be sent more than once. It keeps its id, so that a receiver can ignore a repeat.
"""

import random
import uuid
from functools import partial
from typing import Any

import orjson
import sqlalchemy as sa

from app.integrations.webhooks import Answer, send
from app.queries import DeliveryQuery
from app.services import documents, paging
from app.services.context import Context
from app.services.paging import Document
from app.services.runtime.logs import log
from app.storage import jobs
from app.storage.database import Now, from_now
from app.storage.jobs import Lease, LeaseLost
from app.storage.rows import insert, rows_in_any_project, rows_of
from app.storage.schema import Row, deliveries, delivery_attempts
from bop_audit.errors import NotFound

_LONGEST_PAUSE_SECONDS = 3600


def queue_event(
    context: Context,
    connection: sa.Connection,
    project: str,
    event: str,
    at: int,
    data: Document,
    **about: str,
) -> None:
    """Add an event about an `audit_id` or a `monitor` to the caller's transaction."""
    payload = {"type": event, "timestamp": documents.timestamp(at), "data": data}
    for receiver in context.settings.project(project).webhooks:
        values = {"project": project, "receiver": receiver, "event": event, **about}
        values |= {"id": f"msg_{uuid.uuid4().hex}", "payload": orjson.dumps(payload).decode()}
        delivery = insert(connection, deliveries, created_at=Now(), **values, **_pending(context))
        jobs.enqueue(connection, "webhook", delivery.id, project)


def _pending(context: Context) -> dict[str, Any]:
    give_up_at = from_now(context.settings.webhook_give_up_seconds)
    return {"status": "pending", "failures": 0, "give_up_at": give_up_at}


def forget_events(connection: sa.Connection, project: str, **about: str) -> None:
    """Delete the deliveries about what is erased, because their payloads repeat its results."""
    doomed = rows_of(connection, project, deliveries, **about)
    for delivery in doomed.all():
        jobs.withdraw(connection, "webhook", delivery)
    doomed.delete()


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
    time_left = (deliveries.c.give_up_at - Now()).label("ms_left")
    with context.database.read() as connection:
        found = rows_in_any_project(connection, deliveries, id=lease.subject)
        if delivery := found.with_columns(time_left).first():
            return delivery
    raise LeaseLost


def _record_attempt(context: Context, lease: Lease, delivery: Row, answer: Answer) -> None:
    with context.database.write() as connection:
        stored = rows_of(connection, delivery.project, deliveries, id=delivery.id)
        if answer.error and not answer.is_gone and delivery.ms_left > 0:
            pause = context.settings.webhook_retry_seconds * 2 ** min(delivery.failures, 32)
            # Jitter, so that a receiver that comes back does not get every event at once.
            pause = min(pause, _LONGEST_PAUSE_SECONDS) * random.uniform(0.5, 1)
            pause = min(max(pause, answer.retry_after), delivery.ms_left / 1000)
            jobs.postpone(connection, lease, pause, leased=False, tries=0)
            stored.update(failures=delivery.failures + 1)
        else:
            jobs.complete(connection, lease)
            stored.update(status="failed" if answer.error else "delivered")
        attempt = {"http_status": answer.http_status, "error": answer.error}
        insert(connection, delivery_attempts, delivery_id=delivery.id, at=Now(), **attempt)


def _describe(connection: sa.Connection, row: Row) -> Document:
    attempts = rows_of(connection, row.project, delivery_attempts, delivery_id=row.id).all("serial")
    names = "id", "audit_id", "monitor", "receiver", "event", "status", "created_at"
    listed = [documents.columns(each, "at", "http_status", "error") for each in attempts]
    return documents.columns(row, *names) | {"attempts": listed}


def list_deliveries(context: Context, project: str, query: DeliveryQuery) -> Document:
    with context.database.snapshot() as connection:
        rows = rows_of(connection, project, deliveries)
        return paging.newest(rows, query, partial(_describe, connection), **query.filters())


def resend(context: Context, project: str, delivery_id: str) -> Document:
    with context.database.write() as connection:
        found = rows_of(connection, project, deliveries, id=delivery_id)
        if (delivery := found.first()) is None:
            raise NotFound(
                "delivery_not_found",
                "Your project has no delivery with this id: see GET /v1/webhooks/deliveries.",
            )
        jobs.withdraw(connection, "webhook", delivery)
        jobs.enqueue(connection, "webhook", delivery_id, project)
        return _describe(connection, *found.update(**_pending(context)))
