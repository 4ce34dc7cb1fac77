"""Two audits side by side."""

from typing import Annotated, Any, Literal

from bop_audit.schemas.audit import Page
from bop_audit.schemas.members import ModelRef
from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.schemas.result_base import GroupName, Section, Verdict
from bop_audit.schemas.result_decision import Action

GroupChange = Literal["finding", "only_in_audit", "only_in_other", "none"]


class ComparedAudit(Section):
    """One of the two audits."""

    id: str
    """The audit's id."""
    model: ModelRef | None
    """The model under audit."""
    metric: str | None = None
    """The metric of its gains."""
    verdict: Verdict | None
    """Its verdict."""
    action: Action | None
    """Its decision's action."""
    rows: int
    """The people that it audited."""


class SpecDifference(Section):
    """A spec field that the two audits set differently."""

    member: str
    """Its name, such as `required_gain` or `columns.label`."""
    audit: Any
    """Its value in the first audit."""
    other: Any
    """Its value in the other."""


class GroupFigures(Section):
    """A group as one audit found it."""

    rows: int
    """The group's rows that the metric uses."""
    gain: float | None
    """Its observed gain."""
    lower: float | None
    """The lower bound on its gain."""
    upper: float | None
    """The upper bound on its gain."""
    finding: Verdict | None
    """Its finding on the audit's main metric."""


class ComparedGroup(Section):
    """One group in both audits."""

    group: GroupName
    """The group's attribute values."""
    change: Annotated[GroupChange, OPEN_ENUM]
    """Whether its finding differs, or only one audit has the group."""
    audit: GroupFigures | None
    """Its figures in the first audit."""
    other: GroupFigures | None
    """Its figures in the other."""


class Comparison(Page):
    """Two audits side by side. It tests nothing, since their rows may overlap."""

    audit: ComparedAudit
    """The audit that the path names first."""
    other: ComparedAudit
    """The other one."""
    summary: str
    """What differs, and what that does not show."""
    spec_differences: list[SpecDifference]
    """In the order of the spec's fields."""
    changed_count: int
    """The groups whose finding differs."""
    unmatched_count: int
    """The groups that only one audit has."""
    items: list[ComparedGroup]
    """Changed findings first, then groups of one audit only, then the rest."""
