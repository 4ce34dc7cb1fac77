"""The two limit calculators: what some amount of data can tell at best."""

import numpy as np

from bop_audit.analysis.wording import DOWN, UP, amount, counted, number, people
from bop_audit.arrays import Floats
from bop_audit.errors import Invalid
from bop_audit.metrics.rates import ERROR
from bop_audit.schemas.result_limits import EstimationLimits, TestingLimits
from bop_audit.stats import sample_limits

_MAX_INPUT = 10**18
_TOO_MANY_ROWS = "More than 9e18 rows would be needed."
_ESTIMATION_RANGE = "The bounds hold only from 4 groups up to 2^(rows per group + 2) groups."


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
    floor = out = most = fewest = smallest = None
    sentences, reasons = [], []
    if epsilon is not None and abs(epsilon) > 0.5:
        reasons.append("The paper's figures are for rates, on which no gain is that large.")
    elif epsilon is not None:
        allowance = sample_limits.allowance_for_testing(epsilon)
        gain = f"a gain of {amount(abs(epsilon), ERROR)}"
        if rows is not None and groups is not None:
            floor = sample_limits.error_floor(rows, groups, epsilon)
            out = sample_limits.ruled_out(rows, groups, allowance)
            sentences.append(
                f"With {people(rows)} in {counted(groups, 'group')}, a reliable test for {gain} "
                f"in every group is {'' if out else 'not '}ruled out."
            )
        if rows is not None:
            most = sample_limits.max_groups(rows, allowance)
            sentences.append(f"For {gain}, the limit for {people(rows)} is {_room(most)}.")
        if groups is not None:
            fewest = sample_limits.min_rows(groups, allowance)
            if fewest is None:
                reasons.append(_TOO_MANY_ROWS)
            else:
                sentences.append(
                    f"Testing for {gain if rows is None else 'it'} in {counted(groups, 'group')} "
                    f"takes at least {people(fewest)}."
                )
    if rows is not None and groups is not None:
        smallest = sample_limits.min_epsilon(rows, groups)
        if smallest is None:
            reasons.append("Every gain up to 0.5 is ruled out for so few rows in each group.")
        elif epsilon is None:
            size = f"gain under {amount(smallest, ERROR, DOWN)}"
            sentences.append(
                f"With {people(rows)} in {counted(groups, 'group')}, "
                + (f"no {size} can be tested reliably." if smallest else "no gain is ruled out.")
            )
    if sharper is not None and (sd is not None or (sharper > 0.5 and not out)):
        kind = "" if sd is None else f", and gains with a standard deviation of {number(sd)}"
        sentence = (
            f"For groups of these sizes{kind}, the two error rates of any test add up to at least "
            f"{number(sharper, 2, DOWN)} on the hardest data."
        )
        sentences = [*sentences, sentence] if sd is None else [sentence]
    caution = "This is a worst case, and meeting it promises no verdict: plan a size for that."
    return TestingLimits(
        rows=rows,
        groups=groups,
        epsilon=epsilon,
        sd=sd,
        error_floor=floor,
        error_floor_for_sizes=sharper,
        ruled_out=out,
        max_groups=most,
        max_attributes=_attributes(most),
        min_rows=fewest,
        min_epsilon=smallest,
        reason=" ".join(reasons) or None,
        summary=" ".join([*sentences, *reasons, caution]),
    )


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
    if mse is not None:
        require_parameter(0 < mse < 1 / 16, "mse", "above 0 and below 0.0625", mse)
    floor = ceiling = most = fewest = None
    sentences, reasons = [], []
    if rows is not None and groups is not None:
        if sample_limits.estimation_applies(rows, groups):
            floor, ceiling = (
                sample_limits.mse_floor(rows, groups),
                sample_limits.mse_ceiling(rows, groups),
            )
            sentences.append(
                f"With {people(rows)} in {groups:,} groups, the best estimate of the smallest gain "
                f"has a worst-case mean squared error between {number(floor, 2, DOWN)} "
                f"and {number(ceiling, 2, UP)}."
            )
        else:
            reasons.append(_ESTIMATION_RANGE)
    if mse is not None:
        allowance = sample_limits.allowance_for_estimation(mse)
        target = f"a mean squared error of {number(mse)}"
        if rows is not None:
            most = sample_limits.max_groups(rows, allowance)
            if sample_limits.estimation_applies(rows, most):
                sentences.append(f"For {target}, the limit for {people(rows)} is {_room(most)}.")
            else:
                most = None
                reasons.append(_ESTIMATION_RANGE)
        if groups is not None:
            fewest = sample_limits.min_rows(groups, allowance)
            if fewest is not None and sample_limits.estimation_applies(fewest, groups):
                sentences.append(
                    f"Reaching {target} in {groups:,} groups takes at least {people(fewest)}."
                )
            else:
                reasons.append(_TOO_MANY_ROWS if fewest is None else _ESTIMATION_RANGE)
                fewest = None
    reasons = list(dict.fromkeys(reasons))
    return EstimationLimits(
        rows=rows,
        groups=groups,
        mse=mse,
        mse_floor=floor,
        mse_ceiling=ceiling,
        max_groups=most,
        max_attributes=_attributes(most),
        min_rows=fewest,
        reason=" ".join(reasons) or None,
        summary=" ".join(sentences + reasons),
    )


def _attributes(groups: int | None) -> int | None:
    return None if groups is None else groups.bit_length() - 1


def _room(groups: int) -> str:
    attributes = counted(groups.bit_length() - 1, "two-valued attribute")
    return f"{counted(groups, 'group')}, or {attributes}"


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
