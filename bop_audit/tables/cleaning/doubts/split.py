"""An experiment whose arms are not of the sizes that `allocation` says (sample ratio mismatch)."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from bop_audit.arrays import Floats, sum_by
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.doubts.evidence import doubt
from bop_audit.tables.cleaning.groups import describe
from bop_audit.tables.cleaning.resolved import Resolved
from bop_audit.tally.cleaned import Group, Notice

LEVEL = 0.001


def arm_sizes(resolved: Resolved) -> Floats:
    """By group and arm."""
    main = resolved.sections["main"]
    index = 2 * main.group + main.keys["arm"].integers()
    return np.rint(sum_by(index, main.people, 2 * resolved.groups)).reshape(-1, 2)


def sample_ratio(resolved: Resolved, spec: Spec, groups: list[Group]) -> Iterator[Notice]:
    if spec.allocation is None:
        return
    by_group = arm_sizes(resolved)
    generic, personalized = np.vstack([by_group.sum(axis=0), by_group]).T
    fewer = special.betainc(generic, personalized + 1, 1 - spec.allocation)
    more = special.betainc(personalized, generic + 1, spec.allocation)
    p_values = 2 * np.minimum(fewer, more) * np.array([1, *[len(groups)] * len(groups)])
    for at in np.flatnonzero(p_values < LEVEL)[:1]:
        where = f"In {describe(tuple(enumerate(groups[at - 1])), spec)}" if at else "Overall"
        yield uneven_split(where, generic[at], personalized[at], spec.allocation)


def uneven_split(where: str, generic: float, personalized: float, allocation: float) -> Notice:
    return doubt(
        "sample_ratio",
        f"{where}, {personalized:,.0f} of {generic + personalized:,.0f} people are in the "
        f"personalized arm, which chance does not explain at an `allocation` of {allocation:g}. "
        "Check the allocation, and whether one arm lost people on the way.",
    )
