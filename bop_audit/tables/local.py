"""Tables on the caller's own machine."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from bop_audit.errors import Invalid, NotFound
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.sources import tally_in


def local_source(table: object, limits: InputLimits) -> object:
    """The table as the readers take it."""
    if isinstance(table, str | os.PathLike):
        path = existing(table)
        return tally_in(path, limits) or path
    return table


def local_limits(changes: Mapping[str, int] | None) -> InputLimits:
    """Nothing is uploaded, so a file may be of any size."""
    try:
        return InputLimits.model_validate({"max_upload_bytes": sys.maxsize, **(changes or {})})
    except ValidationError:
        names = ", ".join(name for name in InputLimits.model_fields if name.startswith("max_"))
        detail = f"`input_limits` takes whole numbers above 0 for any of: {names}."
        raise Invalid("invalid_parameter", detail) from None


def existing(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113  # unlike Path's, it takes a name of any length
        raise NotFound(
            "file_not_found", f"There is no file at {str(path)[:200]!r}: check the path."
        )
    return path
