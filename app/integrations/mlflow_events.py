"""MLflow's webhook deliveries: who sent them, and what they say."""

import base64
import hmac
import re
from collections.abc import Mapping
from typing import Any

import orjson

from bop_audit.errors import Unauthenticated, Unparsable

TOLERANCE_SECONDS = 300


def check_headers(headers: Mapping[str, str], now: float) -> None:
    """Refuse an unsigned or stale event. This can be done before the body is read."""
    if not all(headers.get(f"x-mlflow-{name}") for name in ("signature", "delivery-id")):
        raise Unauthenticated(
            "unsigned_event",
            "The event is not signed. Give the webhook in MLflow this registry's `webhook_secret`.",
        )
    sent = headers.get("x-mlflow-timestamp", "")
    if not re.fullmatch(r"[0-9]{1,12}", sent) or abs(now - int(sent)) > TOLERANCE_SECONDS:
        raise Unauthenticated(
            "stale_event",
            f"The event's timestamp is not within {TOLERANCE_SECONDS} s of now. Check both clocks.",
        )


def verify(secret: str, headers: Mapping[str, str], body: bytes, now: float) -> str:
    """Check the event's signature, and return its delivery id.

    MLflow signs with the secret's own bytes, whereas Standard Webhooks decodes it from base64.
    """
    check_headers(headers, now)
    delivery_id = headers["x-mlflow-delivery-id"]
    signed = f"{delivery_id}.{headers['x-mlflow-timestamp']}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(secret.encode(), signed, "sha256"))
    if not hmac.compare_digest(expected, headers["x-mlflow-signature"].encode()):
        raise Unauthenticated(
            "bad_signature",
            "The signature does not match. The webhook's secret in MLflow must equal this "
            "registry's `webhook_secret`.",
        )
    return delivery_id


def created_version(body: bytes) -> dict[str, Any] | None:
    """The data and workspace of a `model_version.created` event.

    None for any other event, such as those of our own tags.
    """
    try:
        event = orjson.loads(body)
        created = (event["entity"], event["action"]) == ("model_version", "created")
        return {**event["data"], "workspace": event.get("workspace")} if created else None
    except (KeyError, TypeError, ValueError):
        raise Unparsable(
            "malformed_event", "The body must be an MLflow event, with entity, action and data."
        ) from None


def is_test_call(data: dict[str, Any]) -> bool:
    """MLflow does not mark its test call, but always names this version."""
    return (data.get("name"), data.get("source")) == ("example_model", "models:/123")
