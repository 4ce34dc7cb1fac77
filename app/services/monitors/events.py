"""Which webhooks a monitor's step sends."""

import orjson
import sqlalchemy as sa

from app.services import documents, webhooks
from app.services.context import Context
from app.storage.schema import Row


def queue(
    context: Context, connection: sa.Connection, before: Row, after: Row, batch_id: str
) -> int:
    """Returns the number of deliveries."""
    monitor = documents.monitor(after)
    happened = {
        "monitor.alarm": monitor["alarm"] and not orjson.loads(before.standing)["alarm"],
        "monitor.promise_broken": after.batches == before.batches,
        "monitor.verdict_changed": after.verdict != before.verdict,
    }
    data = {name: value for name, value in monitor.items() if name not in ("spec", "groups")}
    data |= {"batch": batch_id, "previous_verdict": before.verdict}
    return sum(
        webhooks.queue_event(
            context, connection, after.project, event, after.updated_at, data, monitor=after.name
        )
        for event, has_happened in happened.items()
        if has_happened
    )
