"""What the hash chain says about a monitor. Stored chains rely on these exact forms.

Its entries are `opened`, a `batch` for each step, and perhaps `closed` and `erased`. A step is a
batch that was counted, or one that was refused and left a doubt.
"""

from collections.abc import Mapping
from typing import Any

import orjson
import sqlalchemy as sa

from app.services.chained import digest
from app.storage import chain
from app.storage.schema import Row

_TERMS = (
    "serial",
    "id",
    "project",
    "name",
    "created_at",
    "model_name",
    "model_version",
    "policy",
    "attempt",
    "submitted_by",
    "spec",
    "horizon",
)
_OF_A_BATCH = ("step", "number", "batch", "fingerprint", "submitted_by", "outcome")


def record_hash(row: Row) -> str:
    """A hash of the columns that never change."""
    return digest([orjson.dumps([getattr(row, name) for name in _TERMS])])


def standing_hash(verdict: str | None, standing: str | None, state: bytes | None) -> str:
    return digest([orjson.dumps([verdict, standing]), state or b""])


def batch_hash(batch: Mapping[str, Any]) -> str:
    facts = orjson.dumps([batch[name] for name in _OF_A_BATCH])
    return digest([facts, batch["tally"], batch["point"] or b""])


def append(connection: sa.Connection, monitor_id: str, event: str, at: int, **facts: Any) -> str:
    entry = {"version": 1, "event": event, "at": at, **facts}
    return chain.append(connection, "monitor", monitor_id, entry)
