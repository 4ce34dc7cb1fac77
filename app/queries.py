"""Query parameters. An unknown one is refused: a mistyped filter must not return everything."""

import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from bop_audit.errors import Invalid
from bop_audit.schemas.audit import ID_PATTERN, Status
from bop_audit.schemas.delivery import DeliveryStatus
from bop_audit.schemas.members import DIGEST_PATTERN
from bop_audit.schemas.result_base import Verdict
from bop_audit.schemas.result_decision import Action

_METADATA = "metadata."
_MOST_METADATA_FILTERS = 16


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


def _not_a_number(value: object) -> object:
    if re.fullmatch(r"[+-]?[0-9.]+", str(value)):  # 2027 would pass for seconds since 1970
        raise ValueError("Give a date or a moment, such as 2027-01-31 or 2027-01-31T09:00:00Z")
    return value


Moment = Annotated[datetime, BeforeValidator(_not_a_number)]


class PageQuery(Query):
    limit: int = Field(100, ge=1, le=1000)
    """The most items on a page."""
    cursor: str | None = None
    """The `next_cursor` of the page before."""

    def filters(self, **columns: str) -> dict[str, Any]:
        """The filters that ask for one value, by its column: `model="model_name"` renames one."""
        given = self.model_dump(
            exclude={"limit", "cursor", "review", "created_after", "created_before"}
        )
        return {columns.get(name, name): value for name, value in given.items()}


class AuditQuery(PageQuery):
    model: str | None = None
    """Only audits of the model with this name."""
    model_version: str | None = None
    """Only audits of this version."""
    policy: str | None = None
    """Only audits under this policy."""
    status: Status | None = None
    """Only audits in this state."""
    verdict: Verdict | None = None
    """Only audits with this verdict."""
    action: Action | None = None
    """Only audits with this recommendation."""
    review: Literal["pending"] | None = None
    """Only each model version's latest audit, while it lacks the reviews that it needs, or any."""
    created_after: Moment | None = None
    """Only audits accepted after this moment. Without a zone it is UTC; write + as %2B."""
    created_before: Moment | None = None
    """Only audits accepted before this moment."""

    @model_validator(mode="before")
    @classmethod
    def _leave_metadata(cls, given: dict[str, object]) -> dict[str, object]:
        """Those filters have no fixed names, so `metadata_filters` reads them."""
        return {name: value for name, value in given.items() if not name.startswith(_METADATA)}


def metadata_filters(parameters: Mapping[str, str]) -> dict[str, str]:
    named = [name for name in parameters if name.startswith(_METADATA)]
    if len(named) > _MOST_METADATA_FILTERS:
        detail = f"Filter on at most {_MOST_METADATA_FILTERS} pairs of `metadata`."
        raise Invalid("invalid_parameter", detail)
    return {name.removeprefix(_METADATA): parameters[name] for name in named}


class GateQuery(Query):
    model: str = Field(examples=["credit"])
    """The model's name."""
    model_version: str = Field(examples=["3"])
    """Its version."""
    policy: str | None = None
    """The policy that the audit must have had. It is needed if any audit had one."""
    digest: str | None = Field(None, pattern=DIGEST_PATTERN)
    """That of the model to be released. It is needed if the audit has one."""
    rollout: bool = False
    """Whether you can serve by group. A partial release is then allowed too, with its `rollout`."""


class RevocationQuery(Query):
    keep_descendants: bool = False
    """Spare the keys that this one made, and theirs, as when a key is replaced in good time."""


class GroupQuery(PageQuery):
    finding: Verdict | None = None
    """Only groups or slices with this finding."""


class MonitorQuery(PageQuery):
    model: str | None = None
    """Only monitors of the model with this name."""
    verdict: Verdict | None = None
    """Only monitors that have this verdict now."""


class DeliveryQuery(PageQuery):
    audit_id: str | None = Field(None, pattern=ID_PATTERN)
    """Only events about this audit."""
    monitor: str | None = Field(None, pattern=r"^[!-~]{1,128}$")
    """Only events about the monitor with this name."""
    status: DeliveryStatus | None = None
    """Only deliveries in this state."""


class CheckQuery(PageQuery):
    model: str | None = None
    """Only checks of the registered model with this name."""
    model_version: str | None = Field(None, pattern=r"^[0-9]{1,18}$")
    """Only checks of this version."""


def _whole(value: object) -> int:
    try:
        number = Decimal(str(value))
        if number.is_finite() and number.adjusted() < 100 and number == number.to_integral_value():
            return int(number)
    except InvalidOperation:
        pass
    raise ValueError("Give a whole number under 1e100, such as 5000 or 8e9")


Whole = Annotated[int, BeforeValidator(_whole)]


def _listed(values: object) -> object:
    if not isinstance(values, list):
        return values
    return [part for value in values for part in str(value).split(",")]


class GroupCount(Query):
    groups: Whole | None = None
    """The number of groups."""
    attributes: Annotated[Whole, Field(ge=0, le=256)] | None = None
    """In place of `groups`: the number k of yes/no attributes, which make 2^k groups."""


class TestingQuery(GroupCount):
    rows: Whole | None = Field(None, examples=[8_000_000_000])
    """The number of people. `8e9` is accepted."""
    epsilon: float | None = Field(None, examples=[0.01])
    """The gain to be detected in every group."""
    sizes: Annotated[list[Whole] | None, BeforeValidator(_listed)] = None
    """In place of `rows` and `groups`: each group's rows, repeated or with commas between them."""
    sd: float | None = None
    """For a loss that is no rate: the standard deviation of one person's gain."""


class EstimationQuery(GroupCount):
    rows: Whole | None = Field(None, examples=[8_000_000_000])
    """The number of people. `8e9` is accepted."""
    mse: float | None = Field(None, examples=[0.0025])
    """The mean squared error that an estimate of the smallest gain may have."""


class PlanQuery(GroupCount):
    groups: Whole | None = Field(None, examples=[8])
    """The number of groups."""
    gain: float = Field(examples=[0.02])
    """The true gain that you expect in every group."""
    disagreement: float | None = Field(None, examples=[0.1])
    """For a rate: the share of rows on which exactly one model is right."""
    sd: float | None = None
    """For any other loss, in place of `disagreement`: the standard deviation of a person's gain."""
    max_difference: float | None = None
    """With `sd`: the most that one person can gain or lose. It is 1 for `brier`, and the larger
    cost for `cost` and `net_benefit`. Without it, the plan is for the default loss bound."""
    power: float = 0.8
    """The chance of a certificate that you want."""
    confidence: float = 0.95
    """The audit's confidence."""
    required_gain: float = 0.0
    """The audit's required gain."""
