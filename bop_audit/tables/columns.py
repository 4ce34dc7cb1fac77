"""Which of a table's columns plays which role."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from bop_audit.errors import Fault, Invalid, data_error, spec_error
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.faults import listing, quote
from bop_audit.tables.values import value_text
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import Attribute, Shape

# What SQL engines, R, pandas and Polars call the count of a grouping.
_COUNT_NAME = re.compile(r"count|count(_star)?\(.*\)|n|cnt|freq|size|len|people")


def shape_of(spec: Spec) -> Shape:
    columns, tradeoff = spec.columns, spec.tradeoff
    split = tradeoff.split if tradeoff else None
    return Shape(
        attributes=tuple(
            Attribute(item) if isinstance(item, str) else Attribute(item.column, tuple(item.bins))
            for item in spec.groups
        ),
        label=None if spec.metric == "loss" and not tradeoff else columns.label,
        generic=columns.generic,
        personalized=columns.personalized,
        count=columns.count,
        subject=columns.subject,
        threshold=spec.threshold,
        metric=None if spec.metric in ("error", "fpr", "fnr") else spec.metric,
        envy={
            column: {name: value_text(value) for name, value in group.items()}
            for column, group in (spec.envy.columns if spec.envy else {}).items()
        },
        score=tradeoff.score if tradeoff else None,
        split=split.column if split else None,
        fit=value_text(split.fit) if split else None,
    )


def checked_shape(spec: Spec, limits: InputLimits) -> Shape:
    if len(spec.groups) > limits.max_attributes:
        raise spec_error(
            f"`groups` names {len(spec.groups)} attributes, over the limit of "
            f"{limits.max_attributes}: name fewer.",
            "/groups",
            "too_many_attributes",
        )
    if len(spec.classes or ()) > limits.max_classes:
        raise spec_error(
            f"`classes` is over the limit of {limits.max_classes:,} classes: merge some.",
            "/classes",
            "too_many_classes",
        )
    return shape_of(spec)


def loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).lstrip("\ufeff").strip().casefold()


def count_found(names: Iterable[str], shape: Shape) -> int:
    """How many of the spec's columns are among these names."""
    return len(set(map(loose, names)) & set(map(loose, shape.columns.values())))


def has_all(names: Iterable[str], shape: Shape) -> bool:
    return set(map(loose, names)) >= set(map(loose, shape.columns.values()))


def match_columns(names: Sequence[str], shape: Shape) -> dict[str, int]:
    """The position of each role's column."""
    similar = defaultdict(list)
    for position, name in enumerate(names):
        similar[loose(name)].append(position)
    positions, missing = {}, []
    for role, column in shape.columns.items():
        found = similar.get(loose(column), [])
        found = [position for position in found if names[position] == column] or found
        if len(found) > 1:
            raise data_error(
                "duplicate_column",
                f"The column {quote(column)} appears {len(found)} times, as "
                f"{listing(names[position] for position in found)}: rename or remove all but one.",
                column,
            )
        if found:
            positions[role] = found[0]
        else:
            missing.append(column)
    if missing:
        raise _missing(list(dict.fromkeys(missing)), names)
    _refuse_shared(positions, names, shape)
    return positions


def unused_counts(names: Iterable[str], used: Iterable[str]) -> list[Notice]:
    return [
        Notice(
            "unused_count_column",
            f"The column {quote(name)} is not used. If it says how many people each line stands "
            "for, name it in `columns.count`.",
        )
        for name in sorted(
            {name for name in names if _COUNT_NAME.fullmatch(loose(name))} - set(used)
        )
    ][:2]


def _missing(columns: Sequence[str], names: Sequence[str]) -> Invalid:
    candidates = {loose(name)[:100]: name for name in names[:2000]}
    faults = []
    for column in columns[:10]:
        nearest = get_close_matches(loose(column)[:100], candidates, n=1, cutoff=0)
        hint = f"; the nearest is {quote(candidates[nearest[0]])}" if nearest else ""
        faults.append(Fault(f"The column {quote(column)} is missing{hint}.", None, column, []))
    detail = (
        f"{' '.join(fault.detail for fault in faults)} The table has "
        f"{listing(names, 50) or 'no columns'}. Name the right ones in `groups` and `columns`."
    )
    return Invalid("missing_column", detail, faults)


def _refuse_shared(positions: dict[str, int], names: Sequence[str], shape: Shape) -> None:
    # A model's scores are the natural scores for the trade-off too.
    may_share = {"generic", "personalized", *(["score"] * shape.scored)}
    first: dict[int, str] = {}
    for role, position in positions.items():
        other = first.setdefault(position, role)
        if other != role and not {role, other} <= may_share:
            roles = " and ".join(name.rstrip("0123456789") for name in (other, role))
            raise data_error(
                "column_in_two_roles",
                f"The column {quote(names[position])} has two roles, {roles}: "
                "give each role a column of its own.",
                names[position],
            )
