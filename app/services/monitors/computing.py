"""A monitor's steps in their stored forms, for child processes and for `verify`."""

from dataclasses import asdict, dataclass
from typing import Any

import orjson

from app.storage.schema import Row
from bop_audit.errors import Invalid
from bop_audit.monitors import history, state, steps
from bop_audit.monitors.estimates import Estimates
from bop_audit.monitors.standing import standing
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.monitor import MonitorTerms
from bop_audit.schemas.spec import Spec
from bop_audit.tables.shaping import shape_of
from bop_audit.tally.file import decode
from bop_audit.tally.raw import narrowed


@dataclass(frozen=True)
class Computed:
    """A monitor after a step, and what is kept of that step's batch."""

    batches: int
    verdict: str | None
    standing: str
    state: bytes
    outcome: str | None = None  # None, like the point, unless a batch was counted
    point: bytes | None = None
    refusal: Invalid | None = None

    @property
    def columns(self) -> dict[str, Any]:
        """Those of the monitor's own row."""
        return {name: getattr(self, name) for name in ("batches", "verdict", "standing", "state")}


def terms_of(monitor: Row) -> MonitorTerms:
    return MonitorTerms(spec=Spec.model_validate_json(monitor.spec), horizon=monitor.horizon)


def start(terms: MonitorTerms, attempt: int) -> Computed:
    first = steps.start(terms)
    found = standing(Estimates.of(terms.spec, first), terms.horizon, attempt)
    return Computed(0, found.verdict, found.model_dump_json(), state.encode(first))


def advance(
    terms: MonitorTerms,
    attempt: int,
    stored_state: bytes,
    batch_id: str,
    tally_file: bytes,
    limits: InputLimits | None = None,
) -> Computed:
    tally = narrowed(decode(tally_file), shape_of(terms.spec))
    step = steps.advance(terms, state.decode(stored_state), batch_id, tally, limits)
    estimates = Estimates.of(terms.spec, step.state)
    found = standing(estimates, terms.horizon, attempt)
    after = found.batches, found.verdict, found.model_dump_json(), state.encode(step.state)
    if step.refusal:
        return Computed(*after, refusal=step.refusal)
    accepted = terms.spec.accept_doubts
    outcome = {
        "rows": step.rows,
        "verdict": found.verdict,
        "alarms": step.alarms,
        "doubts": [asdict(each) | {"accepted": each.code in accepted} for each in step.doubts],
        "warnings": step.warnings,
    }
    return Computed(*after, orjson.dumps(outcome).decode(), history.pack(estimates))
