"""An experiment's batches as gains, one a person, so that a monitor can add them up.

A person's gain is (outcome − c) over the chance of their arm, negated in the generic arm. Its mean
is the difference of the arms for any c that is fixed before the batch, and it varies least where c
is near the group's mean.
"""

import math

import numpy as np
from scipy import special

from bop_audit.arrays import Counts, ratio, sum_by
from bop_audit.metrics.definition import Condition
from bop_audit.metrics.observations import Arms
from bop_audit.monitors.state import State, Track
from bop_audit.schemas.spec import Spec
from bop_audit.stats.sequential import Totals
from bop_audit.tables.cleaning.doubts import split
from bop_audit.tally.cleaned import Notice


def gain_bound(condition: Condition) -> float:
    """The most that one person can gain or lose."""
    assert condition.loss_bound is not None
    share = condition.allocation
    return condition.loss_bound / (min(share, 1 - share) if share else 1)


def person_gains(
    arms: Arms, condition: Condition, track: Track, at: Counts, size: int
) -> tuple[Totals, list[float]]:
    """The batch's totals, and the sums of all outcomes so far. `at` places its groups."""
    assert condition.allocation is not None
    earlier, outcomes = (
        np.pad(np.array(each, dtype=float), (0, size - len(each)))
        for each in (track.rows, track.outcomes)
    )
    centre = np.where(earlier > 0, ratio(outcomes, earlier), arms.span / 2)[at]
    sums = np.zeros((4, len(at)))
    for bins, chance in (
        (arms.generic, condition.allocation - 1),
        (arms.personalized, condition.allocation),
    ):
        rows, mean, spread = np.nan_to_num(bins.moments())
        gain = (mean - centre) / chance
        sums += rows * np.array([rows > 0, gain, gain**2 + (spread / chance) ** 2, mean])
    return Totals(*sums[:3]), (outcomes + sum_by(at, sums[3], size)).tolist()


def sample_ratio(state: State, spec: Spec) -> list[Notice]:
    """A likelihood ratio against a uniform share, which stays valid however often it is read."""
    if spec.allocation is None:
        return []
    generic, personalized = state.arm_sizes
    expected = personalized * math.log(spec.allocation) + generic * math.log1p(-spec.allocation)
    if special.betaln(personalized + 1, generic + 1) - expected < -math.log(split.LEVEL):
        return []
    return [split.uneven_split("So far", generic, personalized, spec.allocation)]
