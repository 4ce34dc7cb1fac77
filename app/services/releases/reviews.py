"""Record reviews in the hash chain, list them, and check them against it."""

import uuid
from typing import Any

import orjson
import sqlalchemy as sa

from app.queries import PageQuery
from app.services import documents, paging, webhooks
from app.services.audits import stored
from app.services.chained import Checked, digest, parse_entry
from app.services.context import Context
from app.services.keys import Caller
from app.services.registry import queue
from app.services.releases.review_rules import check_review
from app.storage import audits, chain, reviews
from app.storage.database import Lock, hold, now
from app.storage.schema import Row
from bop_audit.schemas.review import ReviewRequest


def add_review(
    context: Context, caller: Caller, audit_id: str, wanted: ReviewRequest
) -> dict[str, Any]:
    with context.database.write() as connection:
        hold(connection, Lock.CHAIN)  # so that each review is judged with all before it in view
        audit = stored.require_audit(connection, caller.project, audit_id, with_result=True)
        policy = context.settings.policy(audit.policy)
        applies_to = check_review(connection, caller, audit, policy, wanted)
        earlier, at = reviews.newest(connection, caller.project, audit_id, limit=1), now(connection)
        review: dict[str, Any] = {
            "id": str(uuid.uuid4()),
            "audit_id": audit_id,
            "number": earlier[0].number + 1 if earlier else 1,
            "decision": wanted.decision,
            "reviewer": wanted.reviewer,
            "reason": wanted.reason,
            "expires_at": documents.timestamp(documents.expiry(wanted.expires_at, at)),
            "created_at": documents.timestamp(at),
            "submitted_by": caller.name,
            "rejection_id": wanted.rejection_id,
            "applies_to": applies_to,
            "required_approvals": max(policy.approvals_needed, 1) if applies_to else None,
        }
        review["record_hash"] = chain.append(connection, "review", review["id"], _facts(review))
        reviews.insert(connection, audit_id, review["number"], review["id"], _text(review))
        model = orjson.loads(audit.spec)["model"]
        about = review | {"project": audit.project, "model": model, "policy": audit.policy}
        event_count = webhooks.queue_event(
            context, connection, caller.project, "audit.reviewed", at, about, audit_id=audit_id
        )
        version = audit.project, audits.current_name(audit), audit.model_version
        queue.follow_gate(context.settings, connection, *version, cause="review")
    for _ in range(event_count):
        context.signals.queued("webhook")
    return review


def list_reviews(context: Context, project: str, audit_id: str, query: PageQuery) -> dict[str, Any]:
    with context.database.read() as connection:
        stored.require_audit(connection, project, audit_id)
        below = paging.position(query)
        rows = reviews.newest(connection, project, audit_id, limit=query.limit + 1, below=below)
    return paging.page(rows, query, lambda row: orjson.Fragment(row.document), "number")


def _text(review: dict[str, Any]) -> str:
    return orjson.dumps(review).decode()


def _facts(review: dict[str, Any]) -> dict[str, Any]:
    """What the chain says about a review. Stored chains rely on this exact form."""
    content = {name: value for name, value in review.items() if name != "record_hash"}
    return {"version": 1, "event": "reviewed", "record": digest([orjson.dumps(content)])}


def check(connection: sa.Connection, link: Row, recompute: bool) -> Checked:
    row = reviews.find_in_any_project(connection, link.subject_id)
    if row is None:
        return Checked(["the review was deleted."])
    review = parse_entry(row.document)
    as_stored = {"audit_id": row.audit_id, "number": row.number, "record_hash": link.hash}
    is_chained = _facts(review)["record"] == parse_entry(link.entry).get("record")
    is_whole = is_chained and _text(review | as_stored) == row.document
    return Checked([] if is_whole else ["the review was edited."])


def unaccounted(connection: sa.Connection) -> list[str]:
    return [
        f"Review {review_id} has no chain entry."
        for review_id in reviews.unchained_in_any_project(connection)
    ]
