"""Whether a version may be released now, by its latest audit and that audit's latest review."""

import orjson
import sqlalchemy as sa

from app.config.settings import ConfiguredPolicy
from app.queries import GateQuery
from app.services import documents
from app.services.audits import stored
from app.services.audits.policies import allowed_policies, meets
from app.services.context import Context
from app.storage import audits, registry_checks
from app.storage.database import now
from app.storage.schema import Row
from bop_audit.schemas.audit import UNFINISHED
from bop_audit.schemas.review import Gate, GateCode, Review
from bop_audit.schemas.spec import Spec
from bop_audit.tables.faults import listing

_OPEN: tuple[GateCode, ...] = ("certified", "approved", "waived")
# They quote no reviewer's name or reason, so that a pipeline can print them as they are.
_REASONS: dict[GateCode, str] = {
    "certified": "The latest audit is certified.",
    "approved": "The latest audit is certified, and a reviewer has approved it.",
    "waived": "The latest audit {ending}, but a waiver lets it through until {until}.",
    "unfinished": "The latest audit has not finished. Ask again when it has.",
    "erased": "The latest audit was erased. Audit the version again.",
    "rejected": "A reviewer has rejected the latest audit. Only a later review lifts that.",
    "policy_changed": "The policy has changed since the latest audit. Audit the version again.",
    "review_required": "The latest audit is certified, and its policy needs a reviewer's approval.",
    "approval_expired": "The latest audit's approval ran out at {until}. It needs a new one.",
    "waiver_expired": "The latest audit {ending}, and its waiver ran out at {until}.",
    "not_certified": "The latest audit {ending}. It needs a certificate, or a reviewer's waiver.",
}


def for_version(context: Context, project: str, query: GateQuery) -> Gate:
    allowed = sorted(set(allowed_policies(context.settings, project)))
    choices = f"This project's policies are: {listing(allowed) or 'none'}."
    version = project, query.model, query.model_version
    with context.database.snapshot() as connection:
        if query.policy is None:
            # A caller that forgot the policy must not be answered on the author's own terms.
            required = context.settings.project(project).require_policy
            if required or audits.has_policy(connection, *version):
                return _closed("policy_required", f"Name the audit's `policy`. {choices}")
        elif query.policy not in allowed:
            return _closed("policy_not_allowed", f"There is no such policy. {choices}")
        audit = audits.last_attempt(connection, *version, query.policy)
        if audit is None:
            under = " under this policy" if query.policy else ""
            return _closed("no_audit", f"This version of the model has no audit{under}.")
        outdated = _outdated(connection, audit)
        return _judge(context, audit, now(connection)) if outdated is None else outdated


def for_audit(context: Context, project: str, audit_id: str) -> Gate:
    """The answer if this were its version's latest audit."""
    with context.database.read() as connection:
        audit = stored.require_audit(connection, project, audit_id, with_result=True)
        return _judge(context, audit, now(connection))


def _closed(code: GateCode, reason: str, audit_id: str | None = None) -> Gate:
    return Gate(allowed=False, code=code, reason=reason, audit_id=audit_id)


def _outdated(connection: sa.Connection, audit: Row) -> Gate | None:
    """A registry's later check outdates this audit even before it has stored its own."""
    own = registry_checks.of_audit(connection, audit.project, audit)
    if own is None:
        return None
    checks = registry_checks.of_version_in_any_project(
        connection, own.registry, own.workspace, own.model, own.version
    )
    later = [check for check in checks if check.serial > own.serial and check.cause != "review"]
    if any(check.status in ("queued", "waiting") for check in later):
        reason = "The registry is checking this version again. Ask again when that has ended."
        return _closed("unfinished", reason, audit.id)
    if any(check.version_created_at not in (None, own.version_created_at) for check in later):
        reason = "The audited version was deleted, and the one that has its number has no audit."
        return _closed("version_replaced", reason, audit.id)
    return None


def _judge(context: Context, audit: Row, at: int) -> Gate:
    review = next(map(Review.model_validate, documents.reviews_of(audit)), None)
    ends = review.expires_at if review else None
    until = int(documents.to_milliseconds(ends)) if ends else None
    code = _code(
        audit,
        context.settings.policy(audit.policy),
        review.decision if review else None,
        has_run_out=until is not None and until <= at,
    )
    endings = {"succeeded": "has no verdict", "failed": "failed", "cancelled": "was cancelled"}
    ending = f"is {audit.verdict}" if audit.verdict else endings.get(audit.status)
    reason = _REASONS[code].format(ending=ending, until=documents.timestamp(until))
    if audit.attempt > 1:
        reason += f" It is attempt {audit.attempt:,} for this version."
    return Gate(
        allowed=code in _OPEN,
        code=code,
        reason=reason,
        audit_id=audit.id,
        verdict=audit.verdict,
        attempt=audit.attempt,
        review=review,
    )


def _code(
    audit: Row, policy: ConfiguredPolicy, decision: str | None, *, has_run_out: bool
) -> GateCode:
    if audit.status in UNFINISHED:
        return "unfinished"
    if audit.erased_at is not None:
        return "erased"
    if decision == "reject":
        return "rejected"
    if has_run_out:
        return "waiver_expired" if decision == "waive" else "approval_expired"
    if audit.verdict != "certified":
        return "waived" if decision == "waive" else "not_certified"
    lacks_guarantee = policy.require_guarantee and not orjson.loads(audit.headline).get(
        "guaranteed"
    )
    spec = Spec.model_validate_json(audit.spec)
    if lacks_guarantee or (audit.policy and not meets(policy, spec)):
        return "policy_changed"
    if decision == "approve":
        return "approved"
    return "review_required" if policy.require_review else "certified"
