"""A monitor's entries in the hash chain, and their check. Stored chains rely on these exact forms.

Its entries are `opened`, a `batch` for each step, and perhaps `closed` and `erased`. A step is a
batch that was counted, or one that was refused and left a doubt.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
import orjson
import sqlalchemy as sa

from app.services.chained import Checked, agree, newer_method, not_recomputable
from app.services.monitors import computing
from app.services.monitors.computing import Computed
from app.storage import chain, schema
from app.storage.chain import digest, parse_entry
from app.storage.rows import Rows, rows_in_any_project
from app.storage.schema import Row
from bop_audit.errors import AuditError
from bop_audit.monitors import history, state
from bop_audit.version import METHOD_VERSION, __version__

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


def standing_hash(monitor: Row | Computed) -> str:
    return digest([orjson.dumps([monitor.verdict, monitor.standing]), monitor.state or b""])


def batch_hash(batch: Mapping[str, Any]) -> str:
    facts = orjson.dumps([batch[name] for name in _OF_A_BATCH])
    return digest([facts, batch["tally"], batch["point"] or b""])


def append(connection: sa.Connection, monitor_id: str, event: str, at: int, **facts: Any) -> str:
    entry = {"version": 1, "event": event, "at": at, **facts}
    return chain.append(connection, "monitor", monitor_id, entry)


def check(connection: sa.Connection, link: Row, recompute: bool) -> Checked:
    """All of a monitor's entries are checked together, when the chain reaches the first."""
    links = rows_in_any_project(connection, schema.chain, subject_id=link.subject_id)
    if link.position != links.scalar(sa.func.min(schema.chain.c.position)):
        return Checked()
    monitors = rows_in_any_project(connection, schema.monitors, id=link.subject_id)
    row = monitors.with_columns("state").first()
    if row is None:
        return Checked(["the monitor was deleted."])
    found = Checked(_faults(connection, row, parse_entry(link.entry)))
    if recompute and not found.faults and row.erased_at is None:
        found = _replayed(connection, row)
        found.recomputed = row.steps
    found.faults = [f"(named {row.name!r}) {fault}" for fault in found.faults]
    found.outdated = [f"(named {row.name!r}) {change}" for change in found.outdated]
    return found


def _faults(connection: sa.Connection, row: Row, opening: dict[str, Any]) -> list[str]:
    faults, steps, latest, last_hash = [], 0, opening, None
    moments: dict[str, int | None] = {"closed": None, "erased": None}
    for link in chain.links_in_any_project(connection, subject_id=row.id):
        entry, last_hash = parse_entry(link.entry), link.hash
        if entry.get("event") in ("closed", "erased"):
            moments[entry["event"]] = entry.get("at")
        elif entry.get("event") == "batch":
            steps, latest = steps + 1, entry
            if row.erased_at is None and not _is_stored(connection, link, entry, steps):
                faults.append(f"the batch of entry {link.position} is missing or was edited.")
    kept = (record_hash(row), row.record_hash, row.steps, row.batches, row.updated_at)
    if kept != (opening.get("record"), last_hash, steps, latest.get("batches"), latest.get("at")):
        faults.append("its record was edited.")
    if moments != {"closed": row.closed_at, "erased": row.erased_at}:
        faults.append("its closing or erasure is not as the chain records it.")
    is_intact = standing_hash(row) == latest.get("standing")
    if row.erased_at is not None:
        steps, is_intact = 0, (row.verdict, row.standing, row.state) == (None, None, None)
    if not is_intact:
        faults.append("its stored standing does not match the chain.")
    if _steps(connection, row.id).scalar(sa.func.count()) > steps:
        faults.append("it has a batch that the chain does not account for.")
    return faults


def _steps(connection: sa.Connection, monitor_id: str) -> Rows:
    steps = rows_in_any_project(connection, schema.monitor_batches, monitor_id=monitor_id)
    return steps.with_columns("tally", "point")


def _is_stored(connection: sa.Connection, link: Row, entry: dict[str, Any], step: int) -> bool:
    batch = _steps(connection, link.subject_id).where(step=step).first()
    if batch is None:
        return False
    stored = batch_hash(batch._asdict()), batch.created_at, batch.record_hash
    return stored == (entry.get("batch"), entry.get("at"), link.hash)


def _replayed(connection: sa.Connection, row: Row) -> Checked:
    method_version = orjson.loads(row.standing)["method_version"]
    if faults := newer_method(method_version):
        return Checked(faults)
    is_older = method_version < METHOD_VERSION
    differs = f"gives another result under version {__version__} than it did."
    try:
        terms = computing.terms_of(row)
        fresh = computing.start(terms, row.attempt)
        for step in range(1, row.steps + 1):
            batch = _steps(connection, row.id).where(step=step).one()
            fresh = computing.advance(terms, row.attempt, fresh.state, batch.batch, batch.tally)
            if not (is_older or agree(_of_batch(batch), _of_batch(fresh))):
                return Checked([f"its batch {batch.batch} {differs}"])
        compared = _estimates if is_older else _of_monitor
        is_same = agree(compared(row), compared(fresh))
    except Exception as error:  # one monitor must not keep the other records from being checked
        if is_older and isinstance(error, AuditError):
            return Checked(outdated=[f"today's rules would refuse a batch ({error.code})."])
        return Checked([not_recomputable(error)])
    if not is_same:
        return Checked([f"the sum of its batches {differs}"])
    change = f"it is `{row.verdict}`, and by today's method it would be `{fresh.verdict}`."
    return Checked(outdated=[change] * (row.verdict != fresh.verdict))


def _of_batch(step: Row | Computed) -> list[Any]:
    outcome, point = step.outcome, step.point
    return [outcome and orjson.loads(outcome), point and history.unpack(point, 1).tolist()]


def _of_monitor(monitor: Row | Computed) -> list[Any]:
    return [orjson.loads(monitor.standing), msgspec.to_builtins(state.decode(monitor.state))]


def _estimates(monitor: Row | Computed) -> list[Any]:
    """Earlier methods gave other bounds and doubts, but the same sums."""
    return [[track.rows, track.gains] for track in state.decode(monitor.state).tracks]
