"""What the serving side needs from an audit: who gets which model."""

from typing import Literal

from bop_audit.schemas.result_base import GroupName, Section
from bop_audit.schemas.result_decision import Action


class RolloutAttribute(Section):
    """One of the columns that tell a person's group."""

    column: str
    """The column's name."""
    bins: list[float] | None
    """For a number: the rising edges. A value at an edge lies in the range above it."""
    values: list[str]
    """For a number, the names of its ranges from the lowest. Otherwise every value that the audit
    saw, so that another spelling of one can be told from a different value."""


class Rollout(Section):
    """The groups that get the personalized model. Everybody else gets the generic one."""

    audit_id: str
    """The audit that this comes from."""
    action: Action
    """Its decision, or `keep_generic` while a reviewer's rejection of the version stands."""
    attributes: list[RolloutAttribute]
    """The columns that tell a person's group."""
    spellings: Literal["auto", "merge", "exact"]
    """The audit's rule for values that differ only in case or a trailing `.0`."""
    personalized: list[GroupName]
    """The groups that get the personalized model."""
    default: Literal["generic"]
    """The model for everybody else, including people of groups that the audit never saw."""
