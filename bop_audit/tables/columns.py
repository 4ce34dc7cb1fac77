"""Which of a table's columns plays which role."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from bop_audit.errors import Fault, Invalid, data_error
from bop_audit.schemas.layout_checks import EXPERIMENT, LONG_FORM
from bop_audit.tables.faults import listing, quote
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import Shape

# What SQL engines, R, pandas and Polars call the count of a grouping.
_COUNT_NAME = re.compile(r"count|count(_star)?\(.*\)|n|cnt|freq|size|len|people")
_COPY = " copy "
_MOST_COPIES = 10
_LIKENESS = 0.7  # `lable` is 0.8 like `label`, and `age` is 0.33 like `sex`
# Names that other tools and people give to the same column, the likeliest first.
_SYNONYMS = (
    (
        *("label", "y_true", "true_label", "ground_truth", "label_value", "target", "outcome"),
        *("truth", "actual", "observed", "y_test", "y"),
    ),
    ("generic", "baseline", "base", "champion"),
    ("personalized", "personalised", "y_pred", "prediction", "predicted", "pred", "challenger"),
    ("sex", "gender"),
    ("race", "ethnicity"),
)


class MissingColumns(Invalid):
    names: Sequence[str] = ()  # those that the table has


def loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).lstrip("\ufeff").strip().casefold()


def count_found(names: Iterable[str], shape: Shape) -> int:
    """How many of the spec's columns are among these names."""
    return len(set(map(loose, names)) & set(map(loose, shape.columns.values())))


def has_all(names: Iterable[str], shape: Shape) -> bool:
    return set(map(loose, names)) >= set(map(loose, shape.columns.values()))


def match_columns(names: Sequence[str], shape: Shape) -> dict[str, int]:
    """The position of each role's column.

    If a name appears several times, its further positions follow under keys of their own, such as
    `label copy 1`. A reader reads those too, and `row_checks.checked` compares and drops them.
    """
    similar = defaultdict(list)
    for position, name in enumerate(names):
        similar[loose(name)].append(position)
    positions, missing = {}, []
    copies: dict[str, int] = {}
    for role, column in shape.columns.items():
        found = similar.get(loose(column), [])
        found = [position for position in found if names[position] == column] or found
        if len(found) > _MOST_COPIES:
            raise repeated_column(column, [names[position] for position in found])
        if found:
            positions[role] = found[0]
            copies |= {f"{role}{_COPY}{at}": found[at] for at in range(1, len(found))}
        else:
            missing.append(column)
    if missing:
        taken = {names[position] for position in positions.values()}
        raise missing_columns(list(dict.fromkeys(missing)), names, taken)
    _refuse_shared(positions, names, shape)
    return positions | copies


def copies_in(keys: Iterable[str]) -> dict[str, str]:
    """The keys from `match_columns` that stand for copies, each with the role that it copies."""
    return {key: key.partition(_COPY)[0] for key in keys if _COPY in key}


def repeated_column(column: str, names: Sequence[str]) -> Invalid:
    return data_error(
        "duplicate_column",
        f"The column {quote(column)} appears {len(names)} times, as {listing(names)}: rename or "
        "remove all but one.",
        column,
    )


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


def missing_columns(columns: Sequence[str], names: Sequence[str], taken: set[str]) -> Invalid:
    candidates = {_words(name): name for name in names[:2000] if name not in taken}
    faults = []
    for column in columns[:10]:
        nearest = _nearest(_words(column), list(candidates))
        hint = f"; the nearest is {quote(candidates[nearest])}" if nearest else ""
        faults.append(Fault(f"The column {quote(column)} is missing{hint}.", None, column, []))
    detail = (
        f"{' '.join(fault.detail for fault in faults)} The table has "
        f"{listing(names, 50) or 'no columns'}. Name the right ones in `groups` and `columns`."
    )
    error = MissingColumns("missing_column", detail + _other_layout(columns, names), faults)
    error.names = list(names)
    return error


def _other_layout(missing: Sequence[str], names: Sequence[str]) -> str:
    """The spec that a table needs, if its names suggest that it is of another kind."""

    def first(pattern: str) -> str | None:
        return next(
            (n for n in names[:2000] if re.search(rf"(^|_)({pattern})($|_)", _words(n))), None
        )

    time, event = first("time|futime|days|duration|months|years"), first("event|status|death|died")
    if "label" in missing and time and event and time != event:
        spec = json.dumps({"columns": {"time": time, "event": event}})[:-1]
        return (
            f' For a time to an event, write {spec}, "horizon": the time that the risks are for}}.'
        )
    if {"generic", "personalized"} <= {*missing} and first(
        "arm|variant|model|system|treatment|run"
    ):
        return (
            f" If each item has a row for each model, write {LONG_FORM}. If each person saw one "
            f"model, write {EXPERIMENT}."
        )
    return ""


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", "_", loose(name)[:100])


def _nearest(column: str, names: Sequence[str]) -> str | None:
    """A name with the column's in it, as in `generic_score`; or a typing mistake; or a synonym."""
    longer = [name for name in names if f"_{column}_" in f"_{name}_"]
    alike = get_close_matches(column, names, n=1, cutoff=_LIKENESS)
    synonyms = [name for same in _SYNONYMS if column in same for name in same if name in names]
    return next(iter([*longer, *alike, *synonyms]), None)


_SERIAL = re.compile(r"\d+$|(?<=guard)\w+\..*")  # tells roles of one kind apart


def _refuse_shared(positions: dict[str, int], names: Sequence[str], shape: Shape) -> None:
    may_share = [
        # A model's scores are the natural scores for the trade-off too.
        {"generic", "personalized", *(["score"] * shape.scored)},
        *({"id", role} for role in ("subject", "cluster")),
        {"generic", *shape.without_roles.values()},  # without its only attribute, it is generic
        *({role, "stratum", "cluster"} for role in shape.group_roles),
    ]
    first: dict[int, str] = {}
    for role, position in positions.items():
        other = first.setdefault(position, role)
        if other != role and not any({role, other} <= roles for roles in may_share):
            roles = " and ".join(_SERIAL.sub("", name) for name in (other, role))
            raise data_error(
                "column_in_two_roles",
                f"The column {quote(names[position])} has two roles, {roles}: "
                "give each role a column of its own.",
                names[position],
            )
