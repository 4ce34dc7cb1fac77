"""Open a monitor: bind its terms to their policy, and put them on the record."""

import uuid
from typing import Any

from pydantic import ValidationError

from app.config.settings import Settings
from app.services.audits import attempts, closed_fields, policies
from app.services.context import Context
from app.services.keys import Caller
from app.services.monitors import computing, records, stored
from app.storage import monitors, schema
from app.storage.database import now
from app.storage.schema import Row
from bop_audit.errors import Conflict, spec_error
from bop_audit.monitors.terms import check_terms
from bop_audit.schemas.monitor import DEFAULT_HORIZON, MonitorTerms
from bop_audit.tables.shaping import checked_shape


def open_monitor(context: Context, caller: Caller, name: str, body: object) -> tuple[Row, bool]:
    """The monitor, and whether this request made it."""
    stored.check_name(name, "monitor's name")
    settings, project = context.settings, caller.project
    terms = _bound_terms(settings, project, body)
    spec = terms.spec
    with context.database.write() as connection:
        monitors.lock(connection, project, name)
        if earlier := monitors.find(connection, project, name):
            _require_same(earlier, terms)
            return earlier, False
        attempt = attempts.next_attempt(settings, connection, project, spec, schema.monitors)
        first, at = computing.start(terms, attempt), now(connection)
        values = {
            "id": str(uuid.uuid4()),
            "name": name,
            "created_at": at,
            "updated_at": at,
            "model_name": spec.model.name if spec.model else None,
            "model_version": spec.model.version if spec.model else None,
            "policy": spec.policy,
            "attempt": attempt,
            "submitted_by": caller.name,
            "spec": spec.model_dump_json(),
            "horizon": terms.horizon,
            "steps": 0,
            "batches": 0,
            "verdict": first.verdict,
            "standing": first.standing,
            "state": first.state,
        }
        row = monitors.insert(connection, project, values)
        record_hash = records.append(
            connection,
            row.id,
            "opened",
            at,
            record=records.record_hash(row),
            batches=0,
            standing=records.standing_hash(first.verdict, first.standing, first.state),
        )
        return stored.change(connection, row, record_hash=record_hash), True


def _bound_terms(settings: Settings, project: str, body: Any) -> MonitorTerms:
    if not (isinstance(body, dict) and "spec" in body and body.keys() <= {"spec", "horizon"}):
        raise spec_error(
            'The body must be a JSON object such as {"spec": {"groups": ["sex"]}, "horizon": 100}, '
            "with no other member. `horizon` may be left out.",
            "",
        )
    spec = policies.bind_spec(settings, project, body["spec"])
    check_terms(spec)
    checked_shape(spec, settings)
    attempts.require_version(settings, spec)
    try:
        terms = MonitorTerms.model_validate(body | {"spec": spec})
    except ValidationError:
        raise spec_error(
            "`horizon` must be a whole number of batches, from 1 to 1,000,000.", "/horizon"
        ) from None
    is_open = closed_fields.is_open(settings.policy(spec.policy), closed_fields.HORIZON)
    if terms.horizon > DEFAULT_HORIZON and spec.policy is not None and not is_open:
        raise spec_error(
            f"A `horizon` over {DEFAULT_HORIZON} delays the alarm, which the policy "
            f"{spec.policy!r} does not allow: leave it out, or ask the operator to list it in "
            "`open`.",
            "/horizon",
            "policy_conflict",
        )
    return terms


def _require_same(earlier: Row, terms: MonitorTerms) -> None:
    if earlier.erased_at is not None:
        raise Conflict(
            "monitor_erased", "A monitor of this name was erased, and keeps it. Use another name."
        )
    before = computing.terms_of(earlier)
    differing = [f"`{name}`" for name, value in terms.spec if getattr(before.spec, name) != value]
    if differing := differing + ["`horizon`"] * (before.horizon != terms.horizon):
        raise Conflict(
            "monitor_exists",
            f"A monitor of this name has other terms: it differs in {', '.join(differing)}. Terms "
            "never change, so send the same ones, or use another name.",
        )
