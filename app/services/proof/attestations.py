"""What the service signs about an audit, and about a release."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from app.queries import GateQuery
from app.services.audits import stored
from app.services.context import Context
from app.services.proof import envelopes, signing
from app.services.releases import gate, signoffs
from app.storage.schema import Row
from bop_audit.errors import Conflict
from bop_audit.schemas.proof import Attestation
from bop_audit.version import __version__

_RELEASE_LASTS = timedelta(hours=24)


def _subject(audit: Row) -> dict[str, str]:
    if digest := gate.digest_of(audit):
        return {audit.model_name: digest.removeprefix("sha256:")}
    return {f"audit {audit.id}": audit.record_hash}


def facts(audit: Row) -> dict[str, Any]:
    """`audit` was read with its result."""
    spec, history = orjson.loads(audit.spec), signoffs.history(audit)
    rejections = signoffs.standing_rejections(history)
    return {
        "audit_id": audit.id,
        "project": audit.project,
        "policy": audit.policy,
        "model": spec["model"],
        "attempt": audit.attempt,
        "verdict": audit.verdict,
        "action": orjson.loads(audit.headline or "{}").get("action"),
        "record_hash": audit.record_hash,
        "result_sha256": audit.result and hashlib.sha256(audit.result.encode()).hexdigest(),
        "reviews": [
            r.model_dump(mode="json") for r in history if r.audit_id == audit.id or r in rejections
        ],
        "issued_at": datetime.now(UTC).isoformat(),
        "service_version": __version__,
    }


def of_audit(context: Context, project: str, audit_id: str) -> Attestation:
    """It says what the audit found, which need not be a pass."""
    audit = stored.get_succeeded(context, project, audit_id)
    tally = hashlib.sha256(stored.get_tally_file(context, project, audit_id)).hexdigest()
    predicate = facts(audit) | {"spec": orjson.loads(audit.spec), "tally_sha256": tally}
    return envelopes.seal(signing.require_key(context), envelopes.AUDIT, _subject(audit), predicate)


def of_release(context: Context, project: str, query: GateQuery) -> Attestation:
    """Verifiers check a type and not a verdict, so this exists only while the gate is open."""
    latest_end = datetime.now(UTC) + _RELEASE_LASTS
    answer = gate.for_version(context, project, query.model_copy(update={"rollout": False}))
    if not answer.allowed or answer.audit_id is None:
        raise Conflict(
            "gate_closed", f"The gate is not open for everybody ({answer.code}). {answer.reason}"
        )
    audit = stored.get_audit(context, project, answer.audit_id)
    expires_at = min(latest_end, answer.expires_at or latest_end).isoformat()
    predicate = facts(audit) | {"code": answer.code, "expires_at": expires_at}
    return envelopes.seal(
        signing.require_key(context), envelopes.RELEASE, _subject(audit), predicate
    )
