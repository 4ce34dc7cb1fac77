"""How large an input may be. The service's settings extend these."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

MIB = 2**20


class InputLimits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    max_upload_bytes: PositiveInt = 5 * 1024 * MIB
    max_document_bytes: PositiveInt = 100 * MIB
    max_spec_bytes: PositiveInt = MIB
    max_groups: PositiveInt = 524_288
    max_attributes: PositiveInt = 32
    max_classes: PositiveInt = 1000
    max_value_length: PositiveInt = 1000
    max_rows: int = Field(2**53, gt=0, le=2**53)  # beyond it, floats no longer count exactly
    max_json_depth: PositiveInt = 32
    temp_dir: Path | None = None
