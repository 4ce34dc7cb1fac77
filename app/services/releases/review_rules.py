"""Who may give which review of an audit."""

from typing import Literal

import sqlalchemy as sa

from app.config.settings import ConfiguredPolicy
from app.services.audits import stored
from app.services.keys import Caller, Role
from app.services.releases import signoffs
from app.services.releases.certificates import certificate_of
from app.storage import api_keys, audits
from app.storage.schema import Row
from bop_audit.errors import Conflict, Forbidden, spec_error
from bop_audit.schemas.audit import UNFINISHED
from bop_audit.schemas.review import Review, ReviewRequest


def check_review(
    connection: sa.Connection,
    caller: Caller,
    audit: Row,
    policy: ConfiguredPolicy,
    wanted: ReviewRequest,
) -> Literal["everybody", "rollout"] | None:
    """Refuse a review that is not allowed. Returns whom it would release the version to."""
    own_keys = signoffs.lineage(caller.name, api_keys.makers(connection, caller.project))
    rejections = signoffs.standing_rejections(signoffs.history(audit))
    if wanted.decision != "lift" and audit.submitted_by in own_keys:
        raise Forbidden(
            "own_audit",
            "This key, or one from which it descends, submitted the audit. Somebody else must "
            "review it.",
        )
    _check_fields(wanted)
    if audit.status in UNFINISHED:
        raise Conflict("not_finished", "This audit has not finished. Review it once it has.")
    if wanted.decision == "lift":  # even on an erased audit, since a rejection outlasts erasure
        _check_lifter(connection, caller, own_keys, audit, _rejection(rejections, wanted))
        return None
    if audit.erased_at is not None:
        raise stored.erased_error()
    if wanted.decision == "reject":
        return None
    if rejections:
        raise Conflict(
            "rejected",
            f"This version was rejected. First its reviewer or an admin must `lift` the rejection "
            f"{rejections[0].id}.",
        )
    return _scope(audit, policy, wanted)


def _check_fields(wanted: ReviewRequest) -> None:
    decision = wanted.decision
    if not wanted.reviewer.strip():
        pointer, detail = "/reviewer", "`reviewer` is blank: say who decided."
    elif decision in ("waive", "lift") and not (wanted.reason or "").strip():
        pointer, detail = "/reason", f"`{decision}` needs a `reason`."
    elif decision == "waive" and wanted.expires_at is None:
        pointer = "/expires_at"
        detail = "A waiver needs `expires_at`, such as 2027-03-31T00:00:00Z."
    elif decision in ("reject", "lift") and wanted.expires_at is not None:
        pointer, detail = "/expires_at", f"`{decision}` does not run out: leave `expires_at` out."
    elif (decision == "lift") != (wanted.rejection_id is not None):
        pointer = "/rejection_id"
        detail = "`lift`, and no other decision, needs the `rejection_id` that the gate names."
    else:
        return
    raise spec_error(detail, pointer, "invalid_request")


def _rejection(rejections: list[Review], wanted: ReviewRequest) -> Review:
    for rejection in rejections:
        if rejection.id == wanted.rejection_id:
            return rejection
    raise Conflict(
        "nothing_to_lift",
        "This version has no standing rejection with that id: see the audit's `rejections`.",
    )


def _check_lifter(
    connection: sa.Connection, caller: Caller, own_keys: list[str], audit: Row, rejection: Review
) -> None:
    if caller.name == rejection.submitted_by:
        return
    name, version, of_version = audits.current_name(audit), audit.model_version, [audit]
    if name is not None and version is not None:
        of_version = audits.of_version(connection, caller.project, name, version)
    if caller.role != Role.ADMIN or any(each.submitted_by in own_keys for each in of_version):
        raise Forbidden(
            "not_your_rejection",
            "A rejection is lifted by the key that sent it, or by an admin who submitted no audit "
            "of this version.",
        )


def _scope(
    audit: Row, policy: ConfiguredPolicy, wanted: ReviewRequest
) -> Literal["everybody", "rollout"]:
    certificate = certificate_of(audit, policy)
    if wanted.decision == "approve":
        if certificate.defect == "not_certified":
            raise Conflict(
                "not_certified",
                "Only an audit that is certified, for everybody or in part, can be approved. A "
                "waiver would release this version to everybody for a time, without that evidence.",
            )
        return "rollout" if certificate.is_partial else "everybody"
    if not (certificate.defect or certificate.is_partial or policy.approvals_needed):
        raise Conflict("nothing_to_waive", "This audit is certified: `approve` it instead.")
    return "everybody"
