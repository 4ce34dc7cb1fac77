"""Which specs a tally serves: its shape as spec members, and the refusal of one that needs more."""

from dataclasses import asdict, replace
from typing import Any

import orjson

from bop_audit.errors import Invalid, spec_error
from bop_audit.tally.shape import DESIGN_ROLES, ScoreRanges, Shape, Thresholds


def spec_members(shape: Shape) -> dict[str, Any]:
    """The shape in the words of a spec."""
    roles = ("label", "generic", "personalized", "count", "subject")
    attributes = [
        {"column": item.column, "bins": list(item.bins)} if item.bins else item.column
        for item in shape.attributes
    ]
    members: dict[str, Any] = {
        "groups": attributes[: shape.grouping],
        "columns": {role: shape.columns.get(role) for role in roles}
        | {role: shape.columns[role] for role in DESIGN_ROLES if role in shape.columns},
    }
    if shape.explored:
        members["explore"] = attributes[shape.grouping :]
    if shape.averaging:
        members |= orjson.loads(shape.averaging.members)
    if shape.has_placements:
        members |= orjson.loads(shape.ranked_under)
    if shape.without:
        members["without"] = {a: shape.models[role] for a, role in shape.without_roles.items()}
    if shape.threshold is not None:
        members["threshold"] = _for_each_model(shape.threshold)
    if shape.metric is not None:
        members["metric"] = shape.metric
    if shape.metric is not None and shape.score_ranges != ScoreRanges():
        members["score_range"] = _for_each_model(shape.score_ranges)
    if shape.calibration:
        members["calibration"] = True
    if shape.envy:
        members["envy"] = {"columns": shape.envy}
    if shape.score is not None:
        members["tradeoff"] = {"score": shape.score}
        if shape.split is not None:
            members["tradeoff"]["split"] = {"column": shape.split, "fit": shape.fit}
    return members | dict(orjson.loads(shape.prepared_under))


def _for_each_model(pair: Thresholds | ScoreRanges) -> Any:
    plain = orjson.loads(orjson.dumps(asdict(pair)))
    return plain["generic"] if pair.generic == pair.personalized else plain


def require_enough(made: Shape, asked: Shape) -> None:
    """Refuse a spec that a tally was not made for.

    It may leave out guards, `calibration` and `without`, and some attributes or bin edges.
    """
    needed = replace(made, fit=asked.fit, has_placements=asked.has_placements)
    before, now = spec_members(needed), spec_members(asked)
    for members, shape in ((before, made), (now, asked)):
        members.pop("score_range", None)
        if asked.has_grids and made.has_grids:
            members["score_range"] = _for_each_model(shape.score_ranges)
    unneeded = ["calibration", "without", *["explore"] * (not asked.has_placements)]
    for name in unneeded:
        if name not in now:
            before.pop(name, None)
    if not asked.has_placements and all(
        made.finer(attribute) is not None for attribute in asked.attributes
    ):
        before |= {name: now[name] for name in ("groups", "explore") if name in now}
    for name in before | now:
        if before.get(name) != now.get(name):
            first, second = (orjson.dumps(m.get(name)).decode()[:500] for m in (before, now))
            fix = "Keep that member as it was"
            if name in ("groups", "explore") and not asked.has_placements:
                fix = "Use only its attributes and its bin edges"
            raise mismatch(
                f"The tally was made with `{name}` as {first}, and cannot be used with {second}. "
                f"{fix}",
                name,
            )
    kept = made.sections
    questions = made.averaging.questions if made.averaging else ()
    if (
        made.labels_may_be_amounts != asked.labels_may_be_amounts
        or (asked.averaging and not set(asked.averaging.questions) <= set(questions))
        or not all(
            name in kept and set(plan.keys) <= set(kept[name].keys)
            for name, plan in asked.sections.items()
        )
    ):
        raise mismatch(
            "The tally was made without a metric or a threshold that one of the `guards` needs. "
            "Leave that guard out",
            "guards",
        )


def mismatch(cause_and_fix: str, member: str) -> Invalid:
    detail = f"{cause_and_fix}, or tally the rows again with the new spec."
    return spec_error(detail, f"/{member}", "tally_mismatch")
