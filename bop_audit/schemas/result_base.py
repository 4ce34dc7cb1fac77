"""What the parts of a result have in common."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Verdict = Literal["certified", "violated", "inconclusive"]
ModelRole = Literal["generic", "personalized"]
GroupName = dict[str, str | None]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
