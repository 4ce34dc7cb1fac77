"""Whether a version may be released now, by its latest audit and the version's reviews."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson
import sqlalchemy as sa

from app.config.settings import ConfiguredPolicy, Settings
from app.queries import GateQuery
from app.services import documents
from app.services.audits.policies import allowed_policies
from app.services.context import Context
from app.services.keys import makers_in
from app.services.releases import signoffs
from app.services.releases.certificates import Certificate, certificate_of
from app.services.releases.signoffs import Signatures, Signoff
from app.storage import audits, registry_checks, schema
from app.storage.database import now
from app.storage.schema import Row
from bop_audit.schemas.audit import UNFINISHED
from bop_audit.schemas.registry import ALIAS_ONLY
from bop_audit.schemas.review import Gate, GateCode, Review
from bop_audit.tables.faults import listing

IN_PART: tuple[GateCode, ...] = ("certified_in_part", "approved_in_part")
_OPEN: tuple[GateCode, ...] = ("certified", "approved", "waived", *IN_PART)
_AUDIT_AGAIN = "Audit the version again."
# They quote no reviewer's name or reason, so that a pipeline can print them as they are.
_REASONS: dict[GateCode, str] = {
    "unfinished": "An audit of this version has not finished. Ask again when it has.",
    "version_replaced": "The audited version was {fate}.",
    "erased": f"The latest audit was erased. {_AUDIT_AGAIN}",
    "rejected": "A reviewer has rejected this version. That holds until they or an admin lift the "
    "rejection {rejection}.",
    "digest_required": "Only the audited bytes may be released, so both the audit and the question "
    "need the model's `digest` (`--model-file`).",
    "digest_mismatch": "The latest audit is not of the model with this digest. Audit these bytes.",
    "last_attempt_failed": "A later attempt to audit this version ended without an audit "
    f"({{failure}}). Correct the cause. {_AUDIT_AGAIN}",
    "waiver_expired": "The latest audit {outcome}, and its waiver ran out at {until}.",
    "approval_expired": "The latest audit's approval ran out at {until}. It needs a new one.",
    "waived": "The latest audit {outcome}. A waiver releases the version to everybody until "
    "{until}.",
    "not_certified": "The latest audit {outcome}. It needs a certificate, or a waiver.",
    "policy_changed": f"The policy has changed since the latest audit. {_AUDIT_AGAIN}",
    "outdated_method": "The latest audit was certified by an earlier method, which gave it no "
    f"guarantee. {_AUDIT_AGAIN}",
    "partial_only": "The latest audit supports a release to some groups only. A pipeline that "
    "serves by group asks with `rollout=true` (`--rollout`).",
    "review_required": "The latest audit {outcome}. Its approvals are {approvals} of the {needed} "
    "that its policy needs.",
    "approved": "The latest audit is certified and approved.",
    "certified": "The latest audit is certified.",
    "approved_in_part": "The latest audit's rollout is certified and approved. Give the "
    "personalized model to its groups only.",
    "certified_in_part": "The latest audit's rollout is certified. Give the personalized model to "
    "its groups only.",
}


@dataclass(frozen=True)
class _Case:
    """All that bears on the answer for a version that has an audit."""

    query: GateQuery
    audit: Row
    policy: ConfiguredPolicy
    certificate: Certificate
    later_checks: list[Row]
    is_replaced: bool
    rejections: list[Review]
    approval: Signoff | None
    waiver: Signoff | None
    at: datetime

    @property
    def failure(self) -> str | None:
        """The cause of an attempt after this audit that left none."""
        failed = [
            f"the registry's check is {check.status}"
            for check in self.later_checks
            if check.audit_id is None and check.status != "skipped"
        ]
        return failed[-1] if failed else self.audit.later_refusal

    def has_lapsed(self, signoff: Signoff | None, other: Signoff | None) -> bool:
        """An expired waiver or approval closes the gate, unless the other kind has followed it."""
        if signoff is None or (other and other.number > signoff.number):
            return False
        return signoff.has_expired(self.at)

    def holds(self, signoff: Signoff | None) -> bool:
        return signoff is not None and not signoff.has_expired(self.at)


def digest_of(audit: Row) -> str | None:
    """From the spec, which the hash chain covers."""
    found: str | None = (orjson.loads(audit.spec)["model"] or {}).get("digest")
    return found


def _code(case: _Case) -> GateCode:
    """The first rule that applies."""
    audit, certificate = case.audit, case.certificate
    is_checked_again = any(check.status in ("queued", "waiting") for check in case.later_checks)
    is_renamed = audits.current_name(audit) != case.query.model
    digest = digest_of(audit)
    is_approved, is_partial = case.holds(case.approval), certificate.is_partial
    rules: list[tuple[object, GateCode]] = [
        (audit.status in UNFINISHED or is_checked_again, "unfinished"),
        (case.is_replaced or (is_renamed and not case.rejections), "version_replaced"),
        (audit.erased_at is not None, "erased"),
        (case.rejections, "rejected"),
        (case.query.digest not in (None, digest), "digest_mismatch"),
        ((digest or case.policy.require_digest) and not case.query.digest, "digest_required"),
        (case.failure, "last_attempt_failed"),
        (case.has_lapsed(case.waiver, case.approval), "waiver_expired"),
        (case.has_lapsed(case.approval, case.waiver), "approval_expired"),
        (case.holds(case.waiver), "waived"),
        (certificate.defect, certificate.defect or "not_certified"),
        (is_partial and not case.query.rollout, "partial_only"),
        (is_approved, "approved_in_part" if is_partial else "approved"),
        (case.policy.approvals_needed, "review_required"),
        (True, "certified_in_part" if is_partial else "certified"),
    ]
    return next(code for applies, code in rules if applies)


def for_version(context: Context, project: str, query: GateQuery) -> Gate:
    """The answer, apart from its `rollout`, which a child process has to write."""
    settings, version = context.settings, (project, query.model, query.model_version)
    allowed = allowed_policies(settings, project)
    choices = f"This project's policies are: {listing(allowed) or 'none'}."
    with context.database.snapshot() as connection:
        if query.policy is None:
            # A caller that forgot the policy must not be answered on the author's own terms.
            has_policy = schema.audits.c.policy.is_not(None)
            under_a_policy = audits.ever_of_version(connection, *version).where(has_policy)
            if settings.project(project).require_policy or under_a_policy.first():
                return _closed("policy_required", f"Name the audit's `policy`. {choices}")
        elif query.policy not in allowed:
            return _closed("policy_not_allowed", f"There is no such policy. {choices}")
        audit = audits.last_attempt(connection, *version, query.policy)
        if audit is None:
            under = " under this policy" if query.policy else ""
            return _closed("no_audit", f"This version of the model has no audit{under}.")
        return _answer(settings, connection, query, audit)


def _closed(code: GateCode, reason: str) -> Gate:
    return Gate(allowed=False, code=code, reason=reason, audit_id=None)


def _answer(settings: Settings, connection: sa.Connection, query: GateQuery, audit: Row) -> Gate:
    policy, reviews = settings.policy(audit.policy), signoffs.history(audit)
    makers = makers_in(connection, audit.project) if reviews else {}
    signatures, needed = Signatures.of(audit, reviews, makers), max(policy.approvals_needed, 1)
    case = _Case(
        query,
        audit,
        policy,
        certificate_of(audit, policy),
        *_later_checks(settings, connection, query, audit),
        rejections=signoffs.standing_rejections(reviews),
        approval=signatures.signoff("approve", needed),
        waiver=signatures.signoff("waive", needed),
        at=documents.moment(now(connection)),
    )
    code = _code(case)
    signoff = case.waiver if code.startswith("waive") else case.approval
    until = signoff.expires_at if signoff else None
    approvals, waivers = (signatures.count(each, case.at) for each in ("approve", "waive"))

    reason = _reason(code, case, until, approvals=approvals)
    if code not in _OPEN and 0 < waivers < needed:
        reason += f" A waiver needs {needed} reviewers, and has {waivers}."
    if excluded := case.certificate.groups_out_of_scope:
        reason += f" Its policy excludes {excluded:,} group{'s' * (excluded > 1)} from the audit."
    if audit.attempt > 1:
        reason += f" It is attempt {audit.attempt:,} for this version."
    return Gate(
        allowed=code in _OPEN,
        code=code,
        reason=reason,
        audit_id=audit.id,
        verdict=audit.verdict,
        attempt=audit.attempt,
        review=next((each for each in reversed(reviews) if each.audit_id == audit.id), None),
        rejections=case.rejections,
        approvals=approvals,
        required_approvals=policy.approvals_needed,
        expires_at=until if code in _OPEN else None,
    )


def _later_checks(
    settings: Settings, connection: sa.Connection, query: GateQuery, audit: Row
) -> tuple[list[Row], bool]:
    """The registries' checks since this audit, and whether they found another model version."""
    found = registry_checks.of_name(connection, audit.project, query.model, query.model_version)
    checks = [check for check in found if check.cause not in ALIAS_ONLY]
    own = next((check for check in checks if check.audit_id == audit.id), None)

    def follows_it(check: Row) -> bool:
        if own and check.registry == own.registry:
            return bool(check.serial > own.serial)
        registry = settings.mlflow.get(check.registry)
        has_its_policy = registry is not None and registry.policy in (None, audit.policy)
        return has_its_policy and check.created_at >= audit.created_at

    later = list(filter(follows_it, checks))
    is_replaced = own is not None and any(
        check.registry == own.registry
        and check.version_created_at not in (None, own.version_created_at)
        for check in later
    )
    return later, is_replaced


def _reason(code: GateCode, case: _Case, until: datetime | None, **counts: Any) -> str:
    audit = case.audit
    endings = {"succeeded": "has no verdict", "failed": "failed", "cancelled": "was cancelled"}
    outcome = f"is {audit.verdict}" if audit.verdict else endings.get(audit.status)
    return _REASONS[code].format(
        outcome="is certified for some groups only" if case.certificate.is_partial else outcome,
        fate="replaced in its registry by another with its name and number, which has no audit"
        if case.is_replaced
        else "renamed in its registry. Ask for it by its model's new name",
        rejection=next((f"{each.id} of audit {each.audit_id}" for each in case.rejections), None),
        failure=case.failure,
        until=until and documents.timestamp(int(documents.to_milliseconds(until))),
        needed=case.policy.approvals_needed,
        **counts,
    )
