"""The planner: how many people an audit needs to be likely to end in a certificate."""

import math

import numpy as np
from scipy import special

from bop_audit.analysis.calculators import check_count, require_parameter
from bop_audit.arrays import Bins
from bop_audit.errors import Invalid
from bop_audit.explain.calculators import explain_plan
from bop_audit.metrics.obstacles import LOSS_FACTOR, MIN_AUDIT_ROWS
from bop_audit.schemas.result_limits import Plan
from bop_audit.stats import dirichlet_planner, paired_t, planner, sample_limits
from bop_audit.stats.bounds import error_level


def plan(
    *,
    groups: int,
    gain: float,
    disagreement: float | None = None,
    sd: float | None = None,
    max_difference: float | None = None,
    power: float = 0.8,
    confidence: float = 0.95,
    required_gain: float = 0.0,
) -> Plan:
    check_count("groups", groups)
    require_parameter(0 < power < 1, "power", "above 0 and below 1", power)
    allowed = "above 0.5 and at most 0.9999"
    require_parameter(0.5 < confidence <= 0.9999, "confidence", allowed, confidence)
    level, miss = error_level(confidence), min(-math.expm1(math.log(power) / groups), 1 - 1e-9)
    if disagreement is not None and sd is None and max_difference is None:
        each = _rows_for_a_rate(gain, disagreement, required_gain, level, miss)
    elif disagreement is None and sd is not None:
        each = _rows_for_a_loss(groups, gain, sd, max_difference, required_gain, level, miss)
    else:
        raise Invalid(
            "invalid_parameter",
            "For `error`, `fpr` or `fnr`, give `disagreement`. For any other loss, give `sd` in "
            "its place, with `max_difference` if the loss has a limit.",
        )
    if each * groups >= sample_limits.MAX_COUNT:
        raise Invalid(
            "invalid_parameter",
            "No audit could be large enough: over 9e15 rows in a group, or 9e18 in all, would be "
            "needed. Plan for fewer `groups`, or a `gain` further above `required_gain`.",
        )
    found = Plan(
        groups=groups,
        gain=gain,
        disagreement=disagreement,
        sd=sd,
        max_difference=max_difference,
        power=power,
        confidence=confidence,
        required_gain=required_gain,
        rows_per_group=int(each),
        rows=int(each) * groups,
        summary="",
    )
    return explain_plan(found)


def _rows_for_a_rate(
    gain: float, disagreement: float, required: float, level: float, miss: float
) -> float:
    share = "between -1 and 1: a share of rows, so that 2 percentage points are 0.02"
    require_parameter(-1 < required < 1, "required_gain", share, required)
    require_parameter(-1 < gain <= 1, "gain", share, gain)
    require_parameter(gain > required, "gain", f"above `required_gain` ({required:g})", gain)
    require_parameter(
        abs(gain) <= disagreement <= 1,
        "disagreement",
        f"from the size of `gain` ({abs(gain):g}) up to 1, since only rows where exactly one "
        "model is right make a gain",
        disagreement,
    )
    helped, hurt = (disagreement + gain) / 2, (disagreement - gain) / 2
    return planner.rows_for_power(helped, hurt, required=required, level=level, miss=miss)


def _rows_for_a_loss(
    groups: int,
    gain: float,
    sd: float,
    loss_bound: float | None,
    required: float,
    level: float,
    miss: float,
) -> float:
    for name, value in (("gain", gain), ("required_gain", required)):
        require_parameter(abs(value) <= 1e30, name, "between -1e30 and 1e30", value)
    require_parameter(gain > required, "gain", f"above `required_gain` ({required:g})", gain)
    require_parameter(0 <= sd <= 1e30, "sd", "from 0 to 1e30", sd)
    size = math.hypot(gain, sd)
    bins = Bins(1, np.array([0]), np.ones(1), np.array([gain]), np.array([sd]))

    def needed(loss_bound: float) -> float:
        rows = dirichlet_planner.rows_needed(
            bins, loss_bound, required=required, level=level, miss=miss
        )
        return max(float(rows[0]), 1)

    if loss_bound is not None:
        allowed = f"at least {size:.6g}, since no smaller gains have this mean and `sd`"
        holds = max(size * (1 - 1e-12), 1e-30) <= loss_bound <= 1e30
        require_parameter(holds, "max_difference", allowed, loss_bound)
        return needed(loss_bound)
    require_parameter(size >= 1e-30, "sd", "above 0, unless `max_difference` is given", sd)
    # The bound will be a multiple of the largest gain, which for normal gains grows with the rows.
    rows = least = float(max(paired_t.MIN_ROWS, math.ceil(MIN_AUDIT_ROWS / groups)))
    for _ in range(3):
        largest = abs(gain) - sd * special.ndtri(0.25 / (min(rows, planner.MAX_ROWS) * groups))
        rows = max(needed(LOSS_FACTOR * largest), least)
    return rows
