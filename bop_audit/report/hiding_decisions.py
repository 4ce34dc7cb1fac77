"""Take out of the decision, the slices and the attributes whatever could give a few people away.

Slices overlap each other and the groups, so one can be subtracted from another. That is harmless
only if every part that they are made of is large. Otherwise a slice keeps no figure at all.
"""

from bop_audit.report.selection import Selection
from bop_audit.schemas.result_decision import AttributeWorth, BoundedGain, Decision, Slices

_NO_FIGURES = dict.fromkeys(BoundedGain.model_fields)


def safe_decision(decision: Decision, selection: Selection) -> Decision:
    changes: dict[str, object] = {
        "shortfalls": [line for line in decision.shortfalls if selection.may_name(line.group)],
        "most_hopeful": decision.most_hopeful
        if selection.may_name(decision.most_hopeful)
        else None,
        "undecided_groups": list(filter(selection.may_name, decision.undecided_groups)),
    }
    if selection.hidden.groups:
        # Each of these tells how the hidden groups fared, or how large they are.
        changes |= dict.fromkeys(
            ("share_confirmed", "rollout_gain", "fallback_rows", "undecided_count")
        )
        changes["groups_confirmed"] = selection.gets["personalized"].groups
    if selection.totals_withheld:
        changes |= {"overall": BoundedGain(**_NO_FIGURES), "worthwhile_gain": None}
    return decision.model_copy(update=changes)


def safe_slices(slices: Slices, selection: Selection) -> Slices:
    if _has_only_large_parts(slices, selection):
        # A slice may still have no row that the metric uses, and its name is a small group's.
        return slices.model_copy(update={"items": [item for item in slices.items if item.rows]})
    items = [
        item.model_copy(update={**_NO_FIGURES, "rows": 0})
        for item in slices.items
        if item.finding == "violated" and item.rows >= selection.min_group_size
    ]
    return slices.model_copy(update={"items": items, "violated": len(items), "smallest_part": None})


def safe_attributes(
    attributes: list[AttributeWorth], slices: Slices | None, selection: Selection
) -> list[AttributeWorth]:
    changes: dict[str, object] = {} if _has_only_large_parts(slices, selection) else {"values": []}
    if selection.totals_withheld:
        changes |= _NO_FIGURES
    least = selection.min_group_size
    # Gaps in a model's column can leave a value with few rows, and the others would reveal it.
    return [
        each.model_copy(
            update=changes | ({"values": []} if any(v.rows < least for v in each.values) else {})
        )
        for each in attributes
    ]


def _has_only_large_parts(slices: Slices | None, selection: Selection) -> bool:
    return slices is not None and (slices.smallest_part or 0) >= selection.min_group_size
