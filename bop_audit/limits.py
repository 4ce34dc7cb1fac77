"""What a given amount of data can tell, and how much an audit needs.

Each calculator takes `attributes=k` in place of `groups=2**k`, and whole numbers such as 8e9.
"""

from collections.abc import Iterable

import numpy as np

from bop_audit.analysis import calculators, planning
from bop_audit.errors import Invalid
from bop_audit.schemas.result_limits import EstimationLimits, Plan, TestingLimits

__all__ = ["estimation", "plan", "testing"]


def testing(
    *,
    rows: float | None = None,
    groups: float | None = None,
    attributes: int | None = None,
    epsilon: float | None = None,
    sizes: Iterable[float] | None = None,
    sd: float | None = None,
) -> TestingLimits:
    """Can any test tell a gain of `epsilon` in every group from none? Give two inputs or all.

    `sizes` gives each group's rows, in place of `rows` and `groups`. For a loss that is no rate,
    `sd` is the standard deviation of one person's gain. Both bear on `error_floor_for_sizes` alone.

    >>> testing(rows=8e9, epsilon=0.01).max_attributes
    18
    >>> round(testing(sizes=[3, 5, 9], epsilon=0.2).error_floor_for_sizes, 4)
    0.7136
    """
    total, count = _whole("rows", rows), _groups(groups, attributes)
    if sizes is None:
        return calculators.testing_limits(rows=total, groups=count, epsilon=epsilon, sd=sd)
    listed = [_whole("sizes", size) or 0 for size in sizes]
    for size in listed or [0]:
        calculators.check_count("sizes", size)
    if total not in (None, sum(listed)) or count not in (None, len(listed)):
        raise Invalid(
            "invalid_parameter", "`sizes` gives the rows and the groups: leave those out."
        )
    return calculators.testing_limits(
        rows=sum(listed), groups=len(listed), epsilon=epsilon, sizes=np.array(listed, float), sd=sd
    )


def estimation(
    *,
    rows: float | None = None,
    groups: float | None = None,
    attributes: int | None = None,
    mse: float | None = None,
) -> EstimationLimits:
    """Can the smallest gain be estimated with a mean squared error of `mse`? Give two or all.

    >>> estimation(rows=8e9, mse=0.0025).max_attributes
    24
    """
    return calculators.estimation_limits(
        rows=_whole("rows", rows), groups=_groups(groups, attributes), mse=mse
    )


def plan(
    *,
    gain: float,
    disagreement: float | None = None,
    sd: float | None = None,
    max_difference: float | None = None,
    groups: float | None = None,
    attributes: int | None = None,
    power: float = 0.8,
    confidence: float = 0.95,
    required_gain: float = 0.0,
) -> Plan:
    """How many rows give a certificate with the chance `power`, if every group truly gains `gain`?

    For a rate, `disagreement` is the share of rows on which exactly one model is right. For any
    other loss, `sd` is the standard deviation of one person's gain, and `max_difference` the most
    that one person can gain or lose: 1 for `brier`, and the larger cost for `net_benefit`.
    """
    count = _groups(groups, attributes)
    if count is None:
        raise Invalid("invalid_parameter", "Give `groups` or `attributes`.")
    return planning.plan(
        groups=count,
        gain=gain,
        disagreement=disagreement,
        sd=sd,
        max_difference=max_difference,
        power=power,
        confidence=confidence,
        required_gain=required_gain,
    )


def _groups(groups: float | None, attributes: int | None) -> int | None:
    power = _whole("attributes", attributes)
    if power is None:
        return _whole("groups", groups)
    if groups is not None:
        raise Invalid("invalid_parameter", "Give `groups` or `attributes`, not both.")
    if not 0 <= power <= 256:
        raise Invalid("invalid_parameter", "`attributes` must be from 0 to 256.")
    return 1 << power


def _whole(name: str, value: float | None) -> int | None:
    if value is not None and (isinstance(value, str) or value % 1 != 0):
        raise Invalid("invalid_parameter", f"`{name}` must be a whole number, such as 5000 or 8e9.")
    return None if value is None else int(value)
