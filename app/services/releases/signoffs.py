"""What a version's reviews amount to: standing rejections, and an audit's approval or waiver.

A reviewer is the key or the person in a review's `submitted_by`, never its free text.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import orjson

from app.storage.schema import Row
from bop_audit.schemas.review import Review, ReviewDecision

# For each key, the one that made it.
Makers = Mapping[str, str | None]
PERSON_PREFIX = "person:"


def history(audit: Row) -> list[Review]:
    """Every review of the audit's version, oldest first. It needs a row read with its result."""
    reviews = map(Review.model_validate, orjson.loads(f"[{audit.version_reviews or ''}]"))
    return sorted(reviews, key=lambda review: (review.created_at, review.number))


def standing_rejections(reviews: Sequence[Review]) -> list[Review]:
    """The rejections that nobody has lifted, newest first."""
    lifted = {review.rejection_id for review in reviews if review.decision == "lift"}
    # In 0.2.0 a reviewer lifted a rejection by approving or waiving the same audit. That is refused
    # now, but the stored decisions keep their meaning.
    signed = {r.audit_id: r.number for r in reviews if r.decision in ("approve", "waive")}
    return [
        review
        for review in reversed(reviews)
        if review.decision == "reject"
        and review.id not in lifted
        and review.number > signed.get(review.audit_id, 0)
    ]


def lineage(key: str | None, makers: Makers) -> list[str]:
    """The key, the one that made it, and so on."""
    found: list[str] = []
    while key is not None and key not in found:
        found.append(key)
        key = makers.get(key)
    return found


def is_person(name: str | None) -> bool:
    return name is not None and name.startswith(PERSON_PREFIX)


def is_own(audit: Row, reviewer: str | None, makers: Makers) -> bool:
    """A person's own audits are also those of the keys that they made."""
    by_their_key = is_person(reviewer) and reviewer in lineage(audit.submitted_by, makers)
    return by_their_key or audit.submitted_by in lineage(reviewer, makers)


def count_reviewers(reviews: Collection[Review], makers: Makers) -> int:
    """A key counts as one with those that descend from it, and a keyless caller with any key."""
    keys = {review.submitted_by for review in reviews}
    ancestors = {maker for key in keys if key for maker in [*lineage(key, makers)[1:], None]}
    return len(keys - ancestors)


@dataclass(frozen=True)
class Signoff:
    """An audit's approval, or its waiver, by as many reviewers as it needs."""

    number: int  # of the review that completed it
    expires_at: datetime | None

    def has_expired(self, at: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= at


@dataclass(frozen=True)
class Signatures:
    """The approvals and waivers of one audit that no rejection has ended."""

    reviews: list[Review]  # newest first
    makers: Makers

    @classmethod
    def of(cls, audit: Row, version_reviews: Sequence[Review], makers: Makers) -> "Signatures":
        reviews = []
        for review in reversed(version_reviews):
            if review.decision == "reject":
                break
            if review.audit_id == audit.id and not is_own(audit, review.submitted_by, makers):
                reviews.append(review)
        return cls(reviews, makers)

    def count(self, decision: ReviewDecision, at: datetime) -> int:
        """How many different reviewers stand by this decision at that time."""
        return count_reviewers(self._in_force(decision, at), self.makers)

    def signoff(self, decision: ReviewDecision, needed: int) -> Signoff | None:
        """The newest such reviews by `needed` reviewers, if all held when the last was given."""
        last = next((review for review in self.reviews if review.decision == decision), None)
        if last is None:
            return None
        signed = []
        for review in self._in_force(decision, last.created_at):
            signed.append(review)
            if count_reviewers(signed, self.makers) >= needed:
                expiries = [each.expires_at for each in signed if each.expires_at]
                return Signoff(last.number, min(expiries, default=None))
        return None

    def _in_force(self, decision: ReviewDecision, at: datetime) -> list[Review]:
        """Each key's latest review with this decision, unless it has expired."""
        latest: dict[str | None, Review] = {}
        for review in self.reviews:
            if review.decision == decision:
                latest.setdefault(review.submitted_by, review)
        return [each for each in latest.values() if not each.expires_at or each.expires_at > at]
