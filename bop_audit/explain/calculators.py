"""The calculators' answers in words."""

from bop_audit.explain.measure import RATE
from bop_audit.explain.wording import DOWN, UP, counted, number, people, percent
from bop_audit.schemas.result_limits import EstimationLimits, Plan, TestingLimits

_TOO_MANY_ROWS = "More than 9e18 rows would be needed."
_ESTIMATION_RANGE = (
    "The bounds hold only from 4 groups up to 2^(rows per group + 2) groups, and up to 9e18 rows."
)
_WORST_CASE = "This is a worst case, and meeting it promises no verdict: plan a size for that."


def explain_testing(found: TestingLimits) -> TestingLimits:
    rows, groups, epsilon = found.rows, found.groups, found.epsilon
    data = f"With {people(rows or 0)} in {counted(groups or 0, 'group')}"
    gain = f"a gain of {RATE.amount(abs(epsilon or 0))}"
    sentences, reasons = [], []
    if found.ruled_out is not None:
        outcome = "ruled out" if found.ruled_out else "not ruled out"
        sentences.append(f"{data}, a reliable test for {gain} in every group is {outcome}.")
    if rows and found.max_groups is not None:
        sentences.append(f"For {gain}, the limit for {people(rows)} is {_room(found.max_groups)}.")
    if groups and found.min_rows:
        sentences.append(
            f"Testing for {'it' if rows else gain} in {counted(groups, 'group')} takes at least "
            f"{people(found.min_rows)}."
        )
    elif epsilon and abs(epsilon) > 0.5:
        reasons.append("The paper's limits are for rates, on which no gain is that large.")
    elif epsilon and groups:
        reasons.append(_TOO_MANY_ROWS)
    if rows and groups and found.min_epsilon is None:
        reasons.append("Every gain up to 0.5 is ruled out for so few rows in each group.")
    elif epsilon is None and found.min_epsilon:
        least = RATE.amount(found.min_epsilon, DOWN)
        sentences.append(f"{data}, no gain under {least} can be tested reliably.")
    elif epsilon is None:
        sentences.append(f"{data}, no gain is ruled out.")
    floor = found.error_floor_for_sizes
    if floor is not None and (found.sd or (floor > 0.5 and not found.ruled_out)):
        kind = f", and gains with a standard deviation of {number(found.sd)}" if found.sd else ""
        sentences = [] if found.sd else sentences
        sentences.append(
            f"For groups of these sizes{kind}, the two error rates of any test can add up to "
            f"{number(floor, 2, DOWN)} or more."
        )
    summary = " ".join([*sentences, *reasons, _WORST_CASE])
    return found.model_copy(update={"reason": " ".join(reasons) or None, "summary": summary})


def explain_estimation(found: EstimationLimits) -> EstimationLimits:
    rows, groups, sentences = found.rows or 0, found.groups or 0, []
    target = f"a mean squared error of {number(found.mse or 0)}"
    if found.mse_floor is not None and found.mse_ceiling is not None:
        sentences.append(
            f"With {people(rows)} in {groups:,} groups, the best estimate of the smallest gain has "
            f"a worst-case mean squared error between {number(found.mse_floor, 2, DOWN)} and "
            f"{number(found.mse_ceiling, 2, UP)}."
        )
    if found.max_groups is not None:
        sentences.append(
            f"For {target}, the limit for {people(rows)} is {_room(found.max_groups)}."
        )
    if found.min_rows is not None:
        least = people(found.min_rows)
        sentences.append(f"Reaching {target} in {groups:,} groups takes at least {least}.")
    asked = 3 if rows and groups and found.mse else 1
    reason = _ESTIMATION_RANGE if len(sentences) < asked else None
    summary = " ".join([*sentences, reason or ""]).strip()
    return found.model_copy(update={"reason": reason, "summary": summary})


def explain_plan(plan: Plan) -> Plan:
    if plan.disagreement is not None:
        truth, mark = RATE.amount(plan.gain), RATE.amount(plan.required_gain)
        truth += f" and exactly one model is right for {percent(plan.disagreement)} of people"
    else:
        truth, mark = number(plan.gain), number(plan.required_gain)
        truth += ", and people's gains lie evenly around that with a standard deviation of "
        truth += number(plan.sd or 0)
    in_all = f" in each of the {plan.groups:,} groups, {plan.rows:,} in all" * (plan.groups > 1)
    summary = (
        f"Audit {people(plan.rows_per_group)}{in_all}. If every group truly gains {truth}, the "
        f"chance of a certificate against a required gain of {mark} is then about "
        f"{percent(plan.power, 12)} or more."
    )
    return plan.model_copy(update={"summary": summary})


def _room(groups: int) -> str:
    attributes = counted(groups.bit_length() - 1, "two-valued attribute")
    return f"{counted(groups, 'group')}, or {attributes}"
