"""What the templates of both forms can use."""

from collections.abc import Callable
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from bop_audit.analysis import wording
from bop_audit.report import charts, figures
from bop_audit.report.text import shortened
from bop_audit.schemas.result_groups import GroupGain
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
        amount=wording.amount,
        counted=wording.counted,
        exact=figures.exact,
        listed=wording.listed,
        moment=moment,
        outcome=_outcome,
        p_value=figures.p_value,
        percent=wording.percent,
        share=figures.share,
        share_of=wording.share_of,
        shortened=shortened,
        significant=figures.significant,
        whole=lambda count: f"{round(count):,}",
    )
    templates.tests["unconfirmed"] = _is_unconfirmed
    templates.globals.update(charts=charts, Measure=figures.Measure, ABSENT=figures.ABSENT)
    return templates


def moment(at: datetime) -> str:
    at = at.astimezone(UTC)
    return f"{at.day} {at:%B %Y, %H:%M} UTC"


def _outcome(review: Review) -> str:
    words = {"approve": "Approved", "reject": "Rejected", "waive": "Waived"}
    until = f" until {moment(review.expires_at)}" if review.expires_at else ""
    return words.get(review.decision, review.decision) + until


def _is_unconfirmed(line: GroupGain) -> bool:
    """Whether a group passes on its own, but not once the others and any guards are allowed for."""
    rollout = getattr(line, "rollout", None)  # guards and method version 1 have none
    is_confirmed = rollout == "personalized" if rollout else line.benefit_confirmed
    return line.finding == "certified" and not is_confirmed
