"""An audit as the service shows it, alone and in lists."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from bop_audit.schemas.members import ModelRef
from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.schemas.result import DataSummary, Result
from bop_audit.schemas.result_base import GroupName, Section, Verdict
from bop_audit.schemas.result_decision import Action, Slice
from bop_audit.schemas.result_groups import GroupResult
from bop_audit.schemas.review import Review
from bop_audit.schemas.spec import Spec

Status = Annotated[Literal["queued", "running", "succeeded", "failed", "cancelled"], OPEN_ENUM]
DEFAULT_PROJECT = "default"
ID_PATTERN = r"^[0-9a-f-]{36}$"
UNFINISHED = ("queued", "running")


class SourceObject(Section):
    """The object in a store that a table is read from."""

    url: str
    """Its URL."""
    etag: str | None
    """The store's mark of the content that was read. Null until then."""


class Input(Section):
    """What was detected in the data that was sent."""

    format: str
    """The format, judged by content. `unread` for a `source` that has not been read."""
    separator: str | None
    """The field separator of a text table."""
    encoding: str | None
    """The encoding of a text file."""
    decimal: str | None
    """The decimal mark of a text table."""
    compression: str | None
    """The compression around a text file."""
    positive_label: str | None
    """The class that was taken as positive."""
    source: SourceObject | None = None
    """Where the table is, if it was given by reference."""


class Failure(Section):
    """Why an audit failed."""

    code: str
    """A stable name for the cause."""
    detail: str
    """The cause and the fix."""


class AuditRecord(Section):
    """What is known of every audit, whatever its state."""

    id: str
    """The audit's id."""
    status: Status
    """`succeeded` means that there is a result, not that the model passed: see its `verdict`."""
    project: str
    """The project that owns it."""
    created_at: datetime
    """When it was accepted."""
    finished_at: datetime | None
    """When it succeeded, failed or was cancelled."""
    erased_at: datetime | None
    """When its tally and result were erased."""
    model: ModelRef | None
    """The model under audit."""
    metadata: dict[str, str]
    """The caller's own text pairs."""
    policy: str | None
    """The operator's policy that bound the spec."""
    attempt: int | None = None
    """Its number among the project's audits of this model, version and policy, erased and
    cancelled ones included. 1 with neither a model nor a policy, and null for a local audit."""
    submitted_by: str | None
    """The id of the key that submitted it, or `mlflow:NAME`. Null where no key was needed."""
    input: Input
    """What was detected in the data."""
    error: Failure | None
    """Why it failed."""
    service_version: str
    """The version of bop-audit that finished it, or until then the one that accepted it."""
    record_hash: str | None
    """The hash of its entry in the chain of finished audits."""


class Audit(AuditRecord):
    """An audit, with its result once it has one."""

    spec: Spec
    """The spec, with the policy and defaults filled in."""
    result: Result | None
    """What was found. Null unless the audit succeeded, and again once it is erased."""
    reviews: list[Review] = Field([])
    """Its latest 20 reviews, newest first."""
    rejections: list[Review] = Field([])
    """The rejections of its model version that have not been lifted, whichever audit they are
    on. Newest first."""


class BenefitHeadline(Section):
    """The benefit of personalization, without its groups and tests."""

    estimate: float | None
    """The smallest observed gain over groups."""
    lower: float | None
    """A lower bound on the smallest true gain."""
    upper: float | None
    """An upper bound on the smallest true gain."""
    overall_gain: float | None
    """The gain over all rows that the metric uses."""
    worst_group: GroupName | None
    """The group with the smallest observed gain."""
    blocking_count: int
    """The number of groups whose finding is not `certified`."""


class Headline(Section):
    """A result without its heavy sections."""

    verdict: Verdict | None
    """The verdict. Null unless two models are compared."""
    guaranteed: bool | None = None
    """Whether the verdict's bounds keep their confidence at any sample size."""
    headline: str | None = None
    """What to do and the main reason, in one sentence."""
    summary: str
    """What was found, and what must not be missed."""
    action: Action | None = None
    """The decision's action. Null without a decision."""
    data: DataSummary
    """Who was audited."""
    bop: BenefitHeadline | None
    """The benefit of personalization."""


class ListedAudit(AuditRecord):
    """An audit without its spec and heavy sections."""

    action: Action | None = None
    """What to do, from `result.decision`. Null without a decision."""
    metric: str | None = None
    """The spec's metric."""
    required_gain: float | None = None
    """The spec's required gain."""
    latest_review: Review | None = None
    """Its latest review. Only the gate says what all reviews amount to."""
    result: Headline | None
    """The heart of the result."""


class Page(Section):
    next_cursor: str | None
    """Pass it as `cursor` for the next page. Null on the last."""


class AuditPage(Page):
    """A page of audits."""

    items: list[ListedAudit]
    """Newest first."""


class AuditedModel(Section):
    """A model that has been audited."""

    name: str
    """The model's name."""
    audits: int
    """Its audits, over all versions and policies."""
    latest_audit: ListedAudit
    """The one that was accepted last."""


class ModelPage(Page):
    """A page of models."""

    items: list[AuditedModel]
    """In order of name."""


class ReviewPage(Page):
    """A page of an audit's reviews."""

    items: list[Review]
    """Newest first."""


class GroupPage(Page):
    """A page of an audit's groups."""

    items: list[GroupResult]
    """Lowest gain first."""


class SlicePage(Page):
    """A page of an audit's slices."""

    items: list[Slice]
    """Violated ones first, and then by gain from the lowest."""


def headline(result: Result) -> Headline:
    return Headline(
        verdict=result.verdict,
        guaranteed=result.guaranteed,
        headline=result.headline,
        summary=result.summary,
        action=result.decision.action if result.decision else None,
        data=result.data,
        bop=BenefitHeadline.model_validate(result.bop, from_attributes=True)
        if result.bop
        else None,
    )
