"""The result of an audit."""

from typing import Annotated, Literal

from pydantic import Field

from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.schemas.result_base import Section, Verdict
from bop_audit.schemas.result_benefit import Benefit, Envy, GuardResult
from bop_audit.schemas.result_calibration import Calibration
from bop_audit.schemas.result_decision import AttributeWorth, Decision, Slices
from bop_audit.schemas.result_groups import GroupResult
from bop_audit.schemas.result_inequality import Entropy, Parity, Tradeoff
from bop_audit.schemas.result_limits import Limits

__all__ = ["AuditWarning", "DataSummary", "Doubt", "GroupResult", "Result", "Verdict"]


class DataSummary(Section):
    """Who was audited."""

    rows: int
    """The people audited. A count column is summed, and a person's averaged rows count once."""
    rows_dropped: int
    """The people dropped for a missing label or prediction."""
    rows_excluded: int
    """The people in `exclude_groups`, who are in no figure."""
    groups: int
    """The groups listed, including any that were expected or dropped and so have no rows."""
    groups_excluded: int
    """The groups that `exclude_groups` left out."""
    unobserved_groups: int
    """Combinations of attribute values with no row, which the verdict does not cover.
    The count stops at 2^63 − 1."""
    classes: list[str]
    """The classes, as they were read. Empty for regression, `loss` and `score`."""
    positive_label: str | None
    """The class that was taken as positive."""
    digest: str
    """A SHA-256 of the cleaned tally's groups and counts."""
    stands_for: Annotated[Literal["rows", "people", "population"], OPEN_ENUM] = "rows"
    """Whom a mean is over: the `rows`, the `people` whose rows were averaged, or the weighted
    `population`."""
    lines: int | None = None
    """Where people were averaged: the rows that were read. `rows_dropped` then counts rows too."""
    effective_rows: float | None = None
    """With weights: (Σw)² / Σw², the number of equal rows that would tell as much."""
    clusters: int | None = None
    """The clusters in the table, if `columns.cluster` names them."""
    strata: int | None = None
    """The strata that hold them; 1 without `columns.stratum`."""


class AuditWarning(Section):
    """Something to know before relying on the result."""

    code: str
    """A stable name for the kind of warning."""
    detail: str
    """What was noticed, and what to do about it."""


class Doubt(Section):
    """A sign that the columns do not mean what the spec says."""

    code: str
    """A stable name for the kind of doubt, which `accept_doubts` takes."""
    detail: str
    """What was noticed, and the fix."""
    accepted: bool
    """Whether the spec overrules it. Otherwise it is open, and blocks a certificate."""


class Result(Section):
    """What the audit found. A section that does not apply is null."""

    verdict: Verdict | None
    """`certified`: every group gains more than required, on the metric and every guard.
    `violated`: some group gains less. `inconclusive`: these rows cannot tell.
    Null unless two models are compared."""
    guaranteed: bool | None = None
    """Whether the bounds of the metric and of every guard keep their confidence at any sample
    size. Null without a verdict, and absent from results of method version 1."""
    headline: str | None = None
    """What to do and the main reason, in one sentence. Absent from results before release 0.3.0."""
    summary: str
    """What was found and what must not be missed, in at most five sentences."""
    doubts: list[Doubt] = Field(default_factory=list)
    """While one is open, nothing is certified and no group is confirmed."""
    decision: Decision | None = None
    """What to do, and for whom. Null without a verdict, and absent from method version 1."""
    data: DataSummary
    """Who was audited."""
    bop: Benefit | None
    """The benefit of personalization, on the audit's metric."""
    guards: list[GuardResult]
    """One for each guard in the spec."""
    groups: list[GroupResult]
    """The first 100 groups, lowest gain first; ties in the order of their values."""
    slices: Slices | None = None
    """The metric on coarser groups, and along the columns of `explore`."""
    slices_reason: str | None = None
    """Why `slices` is null although two models were compared."""
    attributes: list[AttributeWorth] | None = None
    """What each attribute in the spec's `without` is worth."""
    limits: Limits | None
    """What this much data can tell at best. Only for `error`, `fpr` and `fnr`."""
    entropy: list[Entropy] | None
    """Generalized entropy, for each model and order. It needs two classes."""
    parity: list[Parity] | None
    """Gaps between groups' rates, for each model. It needs two classes."""
    envy: Envy | None
    """Envy-freeness, if the spec asked for it."""
    tradeoff: Tradeoff | None
    """The trade-off between error and entropy, if the spec asked for it."""
    calibration: Calibration | None = None
    """Probabilities against outcomes, if the spec asked for it."""
    warnings: list[AuditWarning]
    """Things to know before relying on the result."""
    method_version: int = 1
    """The version of the rules for cleaning and of the statistics that gave this result.
    Where it is absent, it is 1."""

    @property
    def open_doubts(self) -> list[Doubt]:
        return [doubt for doubt in self.doubts if not doubt.accepted]
