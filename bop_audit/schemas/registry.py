"""Checks of a model registry's versions."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, field_validator

from bop_audit.schemas.audit import Page
from bop_audit.schemas.members import Member, number_as_text
from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.schemas.result_base import Section

CheckStatus = Annotated[
    Literal[
        "queued",
        "waiting",
        "auditing",
        "succeeded",
        "no_data",
        "invalid",
        "failed",
        "not_found",
        "skipped",
    ],
    OPEN_ENUM,
]
OPEN = ("queued", "waiting", "auditing")
ALIAS_ONLY = ("review", "gate")  # the causes of checks that audit nothing
DEFAULT_WORKSPACE = "default"
SUBMITTER_PREFIX = "mlflow:"  # with the registry's name, the `submitted_by` of its audits
# The keys of an audit's metadata that record its baseline.
BASELINE_KEY, BASELINE_VERSION_KEY = "mlflow.baseline", "mlflow.baseline_version"
Workspace = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,62}$")]


def full_name(workspace: str, model: str) -> str:
    """The model's name in audits. Namesakes in other workspaces must not share its record."""
    return model if workspace == DEFAULT_WORKSPACE else f"{workspace}/{model}"


class CheckRequest(Member):
    """A registered model's version."""

    # Longer than an audit allows, so that such a version is told why it has none.
    model: str = Field(min_length=1, max_length=400, examples=["credit"])
    """The registered model's name."""
    model_version: str = Field(pattern=r"^[1-9][0-9]{0,17}$", examples=["3"])
    """The version's number."""
    workspace: Workspace | None = None
    """The model's workspace. By default the registry's own, or else `default`."""

    _as_text = field_validator("model_version", mode="before", json_schema_input_type=str | int)(
        number_as_text
    )


class Check(Section):
    """One pass over a version: fetch its files, audit them, write the answer back."""

    id: str
    """The check's id."""
    model: str
    """The registered model's name."""
    model_version: str
    """The version's number."""
    workspace: str = DEFAULT_WORKSPACE
    """The model's workspace."""
    cause: Annotated[Literal["event", "sweep", "request", "review", "gate"], OPEN_ENUM]
    """What started it. After a `review`, or another change at the `gate`, only the alias moves."""
    created_at: datetime
    """When it was stored."""
    status: CheckStatus
    """`queued`, `waiting` (for files) and `auditing` are under way. `succeeded` means that a
    result was written back, whatever its verdict. `skipped` left the version to another check."""
    detail: str | None
    """What went wrong, or what it waits for."""
    audit_id: str | None
    """The audit, once there is one."""


class CheckPage(Page):
    """A page of checks."""

    items: list[Check]
    """Newest first."""


class Receipt(Section):
    """The answer to a registry's event."""

    outcome: Annotated[Literal["queued", "repeat", "ignored", "test"], OPEN_ENUM]
    """What was done with it."""
    detail: str
    """The same, in words."""
