"""What the templates of both forms can use."""

from collections.abc import Callable
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from bop_audit.explain import wording
from bop_audit.report import charts
from bop_audit.report.text import shortened
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.review import Review


def environment(*, autoescape: bool, finalize: Callable[[object], object]) -> Environment:
    """`finalize` sees every value that a template prints, so none can be forgotten."""
    templates = Environment(
        loader=PackageLoader("bop_audit.report"),
        autoescape=autoescape,
        finalize=finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    templates.filters.update(
        about=wording.about,
        counted=wording.counted,
        exact=wording.exact,
        listed=wording.listed,
        moment=moment,
        outcome=_outcome,
        p_value=wording.p_value,
        percent=wording.percent,
        share=wording.share,
        share_of=wording.share_of,
        shortened=shortened,
        signer=_signer,
        significant=wording.significant,
        standing=_standing,
        whole=lambda count: f"{round(count):,}",
    )
    templates.globals.update(charts=charts, ABSENT=wording.ABSENT)
    return templates


def moment(at: datetime) -> str:
    at = at.astimezone(UTC)
    return f"{at.day} {at:%B %Y, %H:%M} UTC"


def _outcome(review: Review) -> str:
    words = {
        "approve": "Rollout approved" if review.applies_to == "rollout" else "Approved",
        "waive": "Waived for everybody",
        "reject": "Rejected",
        "lift": "Rejection lifted",
    }
    until = f" until {moment(review.expires_at)}" if review.expires_at else ""
    return words.get(review.decision, review.decision) + until


def _signer(review: Review) -> str:
    if (review.submitted_by or "").startswith("person:"):
        return "signed in"
    return f"key {review.submitted_by}" if review.submitted_by else "no key"


def _standing(review: Review, audit: Audit) -> str:
    """What a reader must know beside a review, so as not to take it for the last word."""
    if review.decision == "reject":
        if review not in audit.rejections:
            return ", since lifted"
        return "" if review.audit_id == audit.id else ", on another audit of this version"
    if review.decision == "lift":
        return ""
    rejections = [each for each in audit.reviews if each.decision == "reject"] + audit.rejections
    if any(each.created_at > review.created_at for each in rejections):
        return ", ended by a rejection"
    needed = review.required_approvals or 1
    return f", as one of {needed} reviewers needed" if needed > 1 else ""
