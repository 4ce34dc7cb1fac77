"""Set two finished audits side by side."""

from collections.abc import Iterable, Iterator
from typing import Any, get_args

from bop_audit.explain.comparison import summarise_comparison
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.comparison import (
    ComparedAudit,
    ComparedGroup,
    Comparison,
    GroupChange,
    GroupFigures,
    SpecDifference,
)

Records = Iterable[dict[str, Any]]
_Name = frozenset[tuple[str, str | None]]
_Figures = tuple[Any, ...]
_FIELDS = tuple(GroupFigures.model_fields)
_FINDING = _FIELDS.index("finding")


def compare(
    audit: Audit, groups: Records, other: Audit, other_groups: Records, start: int, limit: int
) -> Comparison:
    """The comparison, with `limit` of its groups from position `start` on."""
    ours, theirs = _by_name(groups), _by_name(other_groups)
    names: dict[GroupChange, list[_Name]] = {change: [] for change in get_args(GroupChange)}
    for name in ours | theirs:
        names[_change(ours.get(name), theirs.get(name))].append(name)
    ordered = [(change, name) for change in names for name in names[change]]
    attributes = [*audit.spec.attributes, *other.spec.attributes]
    differences = list(
        _differences(audit.spec.model_dump(mode="json"), other.spec.model_dump(mode="json"))
    )
    sides = _side(audit), _side(other)
    changed = len(names["finding"])
    unmatched = len(names["only_in_audit"]) + len(names["only_in_other"])
    return Comparison(
        audit=sides[0],
        other=sides[1],
        summary=summarise_comparison(
            sides, differences, changed, unmatched, len(ordered) - unmatched
        ),
        spec_differences=differences,
        changed_count=changed,
        unmatched_count=unmatched,
        items=[
            ComparedGroup(
                group=dict(sorted(name, key=lambda pair: attributes.index(pair[0]))),
                change=change,
                audit=_figures(ours.get(name)),
                other=_figures(theirs.get(name)),
            )
            for change, name in ordered[start : start + limit]
        ],
        next_cursor=str(start + limit) if start + limit < len(ordered) else None,
    )


def _by_name(records: Records) -> dict[_Name, _Figures]:
    """A group is the same whichever order the two specs list its attributes in."""
    return {frozenset(each["group"].items()): tuple(map(each.get, _FIELDS)) for each in records}


def _change(ours: _Figures | None, theirs: _Figures | None) -> GroupChange:
    if ours is None or theirs is None:
        return "only_in_other" if ours is None else "only_in_audit"
    return "none" if ours[_FINDING] == theirs[_FINDING] else "finding"


def _figures(values: _Figures | None) -> GroupFigures | None:
    return GroupFigures(**dict(zip(_FIELDS, values, strict=True))) if values else None


def _side(audit: Audit) -> ComparedAudit:
    result = audit.result
    assert result is not None
    return ComparedAudit(
        id=audit.id,
        model=audit.model,
        metric=audit.spec.metric,
        verdict=result.verdict,
        action=result.decision.action if result.decision else None,
        rows=result.data.rows,
    )


def _differences(
    ours: dict[str, Any], theirs: dict[str, Any], parent: str = ""
) -> Iterator[SpecDifference]:
    for member in ours | theirs:
        first, second = ours.get(member), theirs.get(member)
        if isinstance(first, dict) and isinstance(second, dict):
            yield from _differences(first, second, f"{parent}{member}.")
        elif first != second:
            yield SpecDifference(member=parent + member, audit=first, other=second)
