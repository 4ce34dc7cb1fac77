"""What the parts of a result have in common."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict

from bop_audit.schemas.open_enums import OPEN_ENUM

Verdict = Annotated[Literal["certified", "violated", "inconclusive"], OPEN_ENUM]
VERDICTS: tuple[Verdict, ...] = ("certified", "violated", "inconclusive")
ModelRole = Literal["generic", "personalized"]
GroupName = dict[str, str | None]


class Section(BaseModel):
    # Replies gain fields over time, and a client must not mind.
    model_config = ConfigDict(
        extra="allow", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
