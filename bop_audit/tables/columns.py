"""Which of a table's columns plays which role."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from bop_audit.errors import Fault, Invalid, data_error
from bop_audit.tables.faults import listing, quote
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import Shape

# What SQL engines, R, pandas and Polars call the count of a grouping.
_COUNT_NAME = re.compile(r"count|count(_star)?\(.*\)|n|cnt|freq|size|len|people")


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
