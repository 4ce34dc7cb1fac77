"""Outgoing events, as their senders can list them."""

from datetime import datetime
from typing import Annotated, Literal

from bop_audit.schemas.audit import Page
from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.schemas.result_base import Section

Event = Literal[
    "audit.succeeded",
    "audit.failed",
    "audit.reviewed",
    "monitor.alarm",
    "monitor.verdict_changed",
    "monitor.promise_broken",
]
DeliveryStatus = Annotated[Literal["pending", "delivered", "failed"], OPEN_ENUM]


class Attempt(Section):
    """One try at a delivery."""

    at: datetime
    """When it ended."""
    http_status: int | None
    """The receiver's answer, if it gave one."""
    error: str | None
    """Why it did not count as delivered."""


class Delivery(Section):
    """One event for one receiver."""

    id: str
    """The `webhook-id`, the same in every attempt."""
    audit_id: str | None
    """The audit that the event is about. Null for a monitor's event."""
    monitor: str | None = None
    """The name of the monitor that the event is about."""
    receiver: str
    """The receiver's name in the operator's settings."""
    event: Annotated[Event, OPEN_ENUM]
    """What happened."""
    status: DeliveryStatus
    """`failed` means that the retries ran out."""
    created_at: datetime
    """When the event happened."""
    attempts: list[Attempt]
    """Oldest first."""


class DeliveryPage(Page):
    """A page of deliveries."""

    items: list[Delivery]
    """Newest first."""
