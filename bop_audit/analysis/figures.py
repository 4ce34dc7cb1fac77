"""From the statistics' arrays, where NaN is a missing figure, to plain values and None."""

import math
from typing import Any

import numpy as np

from bop_audit.arrays import Floats
from bop_audit.schemas.result_base import GroupName
from bop_audit.schemas.spec import Spec
from bop_audit.tally.cleaned import CleanTally


def figure(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def figures(values: Floats) -> list[Any]:
    """Nested lists in the shape of the array."""
    finite = np.isfinite(values)
    plain = values if finite.all() else np.where(finite, values, np.array(None))
    return plain.tolist()  # type: ignore[no-any-return]


def named(tally: CleanTally, spec: Spec, group: int) -> GroupName:
    return dict(zip(spec.attributes, tally.groups[group], strict=True))
