"""What every kind of record in the hash chain uses to check itself."""

import math
from dataclasses import dataclass, field
from typing import Any

from bop_audit.errors import AuditError
from bop_audit.version import METHOD_VERSION, __version__

# Prose may be reworded by a later version without any statistic changing.
_PROSE_FIELDS = ("headline", "summary", "warnings", "detail", "reason", "bootstrap_reason")


@dataclass
class Checked:
    """What the check of one entry found."""

    faults: list[str] = field(default_factory=list)
    recomputed: int = 0
    outdated: list[str] = field(default_factory=list)  # no fault, but today's method disagrees


def newer_method(method_version: int) -> list[str]:
    fault = (
        f"it cannot be recomputed, since its method version {method_version} is newer than this "
        "release's. Upgrade bop-audit."
    )
    return [fault] if method_version > METHOD_VERSION else []


def not_recomputable(error: Exception) -> str:
    cause = error.code if isinstance(error, AuditError) else type(error).__name__
    return f"it cannot be recomputed under version {__version__} ({cause})."


def agree(stored: Any, fresh: Any) -> bool:
    """Whether `fresh` has every value of `stored`. It may add fields, and round differently."""
    if isinstance(stored, dict) and isinstance(fresh, dict):
        return all(agree(stored[key], fresh.get(key)) for key in stored if key not in _PROSE_FIELDS)
    if isinstance(stored, list) and isinstance(fresh, list):
        return len(stored) == len(fresh) and all(map(agree, stored, fresh))
    if isinstance(stored, float) and isinstance(fresh, float):
        both_absent = math.isnan(stored) and math.isnan(fresh)
        return both_absent or math.isclose(stored, fresh, rel_tol=1e-6, abs_tol=1e-12)
    return bool(stored == fresh)
