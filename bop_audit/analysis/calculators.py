"""The two limit calculators: what some amount of data can tell at best."""

import numpy as np

from bop_audit.arrays import Floats
from bop_audit.errors import Invalid
from bop_audit.explain.calculators import explain_estimation, explain_testing
from bop_audit.schemas.result_limits import EstimationLimits, TestingLimits
from bop_audit.stats import sample_limits

_MAX_INPUT = 10**18


def testing_limits(
    *,
    rows: int | None = None,
    groups: int | None = None,
    epsilon: float | None = None,
    sizes: Floats | None = None,
    sd: float | None = None,
) -> TestingLimits:
    """`sizes` are those of the `groups`, which are otherwise taken to be equal."""
    _check_inputs(rows, groups, "epsilon", epsilon)
    if epsilon is not None and sd is None:
        require_parameter(
            0 < abs(epsilon) <= 0.5, "epsilon", "between -0.5 and 0.5, and not 0", epsilon
        )
    sharper = _floor_for_sizes(rows, groups, epsilon, sizes, sd)
    floor = ruled_out = most = fewest = None
    if epsilon is not None and abs(epsilon) <= 0.5:
        allowance = sample_limits.allowance_for_testing(epsilon)
        most = rows and sample_limits.max_groups(rows, allowance)
        fewest = groups and sample_limits.min_rows(groups, allowance)
        if rows and groups:
            floor = sample_limits.error_floor(rows, groups, epsilon)
            ruled_out = sample_limits.ruled_out(rows, groups, allowance)
    found = TestingLimits(
        rows=rows,
        groups=groups,
        epsilon=epsilon,
        sd=sd,
        error_floor=floor,
        error_floor_for_sizes=sharper,
        ruled_out=ruled_out,
        max_groups=most,
        max_attributes=_attributes(most),
        min_rows=fewest,
        min_epsilon=rows and groups and sample_limits.min_epsilon(rows, groups),
        reason=None,
        summary="",
    )
    return explain_testing(found)


def _floor_for_sizes(
    rows: int | None,
    groups: int | None,
    epsilon: float | None,
    sizes: Floats | None,
    sd: float | None,
) -> float | None:
    if rows is None or groups is None or epsilon is None:
        if sd is not None:
            raise Invalid(
                "invalid_parameter",
                "`sd` needs `epsilon`, and `sizes` or both `rows` and `groups`.",
            )
        return None
    if sd is None:
        evidence = sample_limits.allowance_for_testing(epsilon)
    else:
        require_parameter(1e-60 <= sd <= 1e60, "sd", "above 0", sd)
        require_parameter(1e-60 <= abs(epsilon) <= 1e60, "epsilon", "a gain other than 0", epsilon)
        evidence = (epsilon / sd) ** 2
    if sizes is None:
        return sample_limits.error_floor_for_sizes(np.array([rows / groups]), evidence, groups)
    return sample_limits.error_floor_for_sizes(sizes, evidence)


def estimation_limits(
    *, rows: int | None = None, groups: int | None = None, mse: float | None = None
) -> EstimationLimits:
    _check_inputs(rows, groups, "mse", mse)
    floor = ceiling = most = fewest = None
    applies = sample_limits.estimation_applies
    if rows and groups and applies(rows, groups):
        floor = sample_limits.mse_floor(rows, groups)
        ceiling = sample_limits.mse_ceiling(rows, groups)
    if mse is not None:
        require_parameter(0 < mse < 1 / 16, "mse", "above 0 and below 0.0625", mse)
        allowance = sample_limits.allowance_for_estimation(mse)
        if rows and applies(rows, most_found := sample_limits.max_groups(rows, allowance)):
            most = most_found
        if groups and (needed := sample_limits.min_rows(groups, allowance)):
            fewest = needed if applies(needed, groups) else None
    found = EstimationLimits(
        rows=rows,
        groups=groups,
        mse=mse,
        mse_floor=floor,
        mse_ceiling=ceiling,
        max_groups=most,
        max_attributes=_attributes(most),
        min_rows=fewest,
        reason=None,
        summary="",
    )
    return explain_estimation(found)


def _attributes(groups: int | None) -> int | None:
    return None if groups is None else groups.bit_length() - 1


def _check_inputs(rows: int | None, groups: int | None, name: str, third: float | None) -> None:
    if [rows, groups, third].count(None) > 1:
        raise Invalid(
            "invalid_parameter",
            f"Give at least two of `rows`, `groups` (or `attributes`) and `{name}`.",
        )
    for label, count in (("rows", rows), ("groups", groups)):
        if count is not None:
            check_count(label, count)


def check_count(name: str, count: int) -> None:
    require_parameter(1 <= count <= _MAX_INPUT, name, "a whole number from 1 to 1e18", count)


def require_parameter(holds: bool, name: str, allowed: str, value: float) -> None:
    if not holds:
        # Python refuses to print a whole number of thousands of digits.
        given = "That value is out of range" if abs(value) > 1e30 else f"{value} is out of range"
        raise Invalid("invalid_parameter", f"{given} for `{name}`, which must be {allowed}.")
