"""Who may give which review of an audit, and the reviews' entries in the hash chain."""

import uuid
from typing import Any, Literal

import orjson
import sqlalchemy as sa

from app.config.settings import ConfiguredPolicy
from app.queries import PageQuery
from app.services import documents, paging, webhooks
from app.services.audits import stored
from app.services.chained import Checked
from app.services.context import Context
from app.services.keys import Caller, Role, makers_in
from app.services.paging import Document
from app.services.registry import queue
from app.services.releases import signoffs
from app.services.releases.certificates import certificate_of
from app.services.releases.signoffs import is_person
from app.storage import audits, chain, schema
from app.storage.chain import digest, parse_entry
from app.storage.database import Lock, hold, now
from app.storage.rows import insert, rows_in_any_project, rows_of
from app.storage.schema import Row, reviews
from bop_audit.errors import Conflict, Forbidden, spec_error
from bop_audit.schemas.audit import UNFINISHED
from bop_audit.schemas.review import Review, ReviewRequest


def add_review(
    context: Context, caller: Caller, audit_id: str, wanted: ReviewRequest
) -> dict[str, Any]:
    with context.database.write() as connection:
        hold(connection, Lock.CHAIN)  # so that each review is judged with all before it in view
        audit = stored.require_audit(connection, caller.project, audit_id, with_result=True)
        policy = context.settings.policy(audit.policy)
        applies_to = check_review(connection, caller, audit, policy, wanted)
        earlier, at = (
            rows_of(connection, caller.project, reviews, audit_id=audit_id),
            now(connection),
        )
        review: dict[str, Any] = {
            "id": str(uuid.uuid4()),
            "audit_id": audit_id,
            "number": (earlier.scalar(sa.func.max(reviews.c.number)) or 0) + 1,
            "decision": wanted.decision,
            "reviewer": caller.name if is_person(caller.name) else wanted.reviewer,
            "reason": wanted.reason,
            "expires_at": documents.timestamp(documents.expiry(wanted.expires_at, at)),
            "created_at": documents.timestamp(at),
            "submitted_by": caller.name,
            "rejection_id": wanted.rejection_id,
            "applies_to": applies_to,
            "required_approvals": max(policy.approvals_needed, 1) if applies_to else None,
        }
        review["record_hash"] = chain.append(connection, "review", review["id"], _facts(review))
        keys = {
            name: review[name] for name in ("id", "audit_id", "number", "decision", "submitted_by")
        }
        expires_at = documents.expiry(wanted.expires_at, at)
        insert(connection, reviews, document=_text(review), expires_at=expires_at, **keys)
        model = orjson.loads(audit.spec)["model"]
        about = review | {"project": audit.project, "model": model, "policy": audit.policy}
        webhooks.queue_event(
            context, connection, caller.project, "audit.reviewed", at, about, audit_id=audit_id
        )
        twins = rows_of(
            connection, audit.project, schema.audits, model_digest=audit.model_digest or ""
        )
        for version in dict.fromkeys(
            (audits.current_name(a), a.model_version) for a in (audit, *twins.all())
        ):
            queue.follow_gate(context.settings, connection, audit.project, *version, cause="review")
    return review


def list_reviews(context: Context, project: str, audit_id: str, query: PageQuery) -> dict[str, Any]:
    with context.database.read() as connection:
        stored.require_audit(connection, project, audit_id)
        rows = rows_of(connection, project, reviews, audit_id=audit_id)
        return paging.newest(
            rows, query, lambda row: orjson.Fragment(row.document), order=["number"]
        )


def is_submitter(context: Context, caller: Caller, audit_id: str) -> bool:
    with context.database.read() as connection:
        audit = stored.require_audit(connection, caller.project, audit_id)
        return signoffs.is_own(audit, caller.name, makers_in(connection, caller.project))


def ending_soon(context: Context, project: str, days: int) -> list[Document]:
    """The waivers and approvals that run out within so many days, each with its audit's model."""
    with context.database.read() as connection:
        at = now(connection)
        soon = rows_of(connection, project, reviews).where(
            reviews.c.expires_at.between(at, at + days * 86_400_000)
        )
        return [
            orjson.loads(row.document)
            | {
                "audit": documents.listed_audit(
                    stored.require_audit(connection, project, row.audit_id)
                )
            }
            for row in soon.all("expires_at", limit=20)
        ]


def _text(review: dict[str, Any]) -> str:
    return orjson.dumps(review).decode()


def _facts(review: dict[str, Any]) -> dict[str, Any]:
    """What the chain says about a review. Stored chains rely on this exact form."""
    content = {name: value for name, value in review.items() if name != "record_hash"}
    return {"version": 1, "event": "reviewed", "record": digest([orjson.dumps(content)])}


def check(connection: sa.Connection, link: Row, recompute: bool) -> Checked:
    row = rows_in_any_project(connection, reviews, id=link.subject_id).first()
    if row is None:
        return Checked(["the review was deleted."])
    review = parse_entry(row.document)
    as_stored = {"audit_id": row.audit_id, "number": row.number, "record_hash": link.hash}
    is_chained = _facts(review)["record"] == parse_entry(link.entry).get("record")
    is_whole = is_chained and _text(review | as_stored) == row.document
    return Checked([] if is_whole else ["the review was edited."])


def check_review(
    connection: sa.Connection,
    caller: Caller,
    audit: Row,
    policy: ConfiguredPolicy,
    wanted: ReviewRequest,
) -> Literal["everybody", "rollout"] | None:
    """Refuse a review that is not allowed. Returns whom it would release the version to."""
    makers = makers_in(connection, caller.project)
    rejections = signoffs.standing_rejections(signoffs.history(audit))
    if wanted.decision != "lift" and signoffs.is_own(audit, caller.name, makers):
        raise Forbidden(
            "own_audit",
            "You submitted this audit, yourself or by a related key. Somebody else must review it.",
        )
    _check_fields(wanted)
    if audit.status in UNFINISHED:
        raise Conflict("not_finished", "This audit has not finished. Review it once it has.")
    if wanted.decision == "lift":  # even on an erased audit, since a rejection outlasts erasure
        _check_lifter(connection, caller, makers, audit, _rejection(rejections, wanted))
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
    connection: sa.Connection,
    caller: Caller,
    makers: signoffs.Makers,
    audit: Row,
    rejection: Review,
) -> None:
    if caller.name == rejection.submitted_by:
        return
    name, version, of_version = audits.current_name(audit), audit.model_version, [audit]
    if name is not None and version is not None:
        of_version = audits.of_version(connection, caller.project, name, version)
    if not caller.may(Role.ADMIN) or any(
        signoffs.is_own(each, caller.name, makers) for each in of_version
    ):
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
