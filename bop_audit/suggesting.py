"""A spec that fits a table, from its columns' names and first values. What is unclear is asked."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from bop_audit.errors import AuditError
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.columns import MissingColumns
from bop_audit.tables.faults import no_rows
from bop_audit.tables.local import local_limits, local_source
from bop_audit.tables.sources import open_source
from bop_audit.tables.values import MISSING, as_text
from bop_audit.tally.raw import Tally
from bop_audit.tally.shape import Attribute, Shape

_ROWS, _COLUMNS, _FEW = 5000, 200, 12
_NAMES = {
    "label": "label|y_true|truth|target|outcome|actual|observed|y$",
    "generic": "generic|baseline|champion|without",
    "personalized": "personali[sz]ed|challenger",
    "time": "time|futime|days|duration|follow_up",
    "event": "event|status|died|death",
    "arm": "arm|variant|model|treatment",
    "value": "value|score|converted|conversion|revenue|result",
}
_ATTRIBUTES = "sex|gender|race|ethnicity|age|religion|disability|language|nationality|hiv|group"
_ASK = {
    "label": "Which column holds what really happened?",
    "generic": "Which column holds the predictions of the model without the attributes?",
    "personalized": "Which column holds the predictions of the model with the attributes?",
    "time": "Which column holds each person's time of follow-up?",
    "event": "Which column says whether the event happened?",
    "arm": "Which column says which model a row is from?",
    "value": "Which column holds each row's result?",
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["classes", "probabilities", "numbers", "text"]
    values: list[str]  # all of them, for classes; for numbers, two edges that cut them in thirds


@dataclass(frozen=True)
class Question:
    field: str  # of the spec, such as `columns.generic`
    ask: str
    candidates: list[str]


@dataclass(frozen=True)
class Suggestion:
    """`spec` is complete once the `questions` are answered."""

    spec: dict[str, Any]
    questions: list[Question]
    columns: list[Column]


def suggest(table: Any) -> Suggestion:
    """Suggest a spec for any table that `audit` takes.

    It never chooses between two likely columns, nor which model is which unless their names say.
    """
    limits = local_limits(None)
    return suggest_for(local_source(table, limits), limits)


def suggest_for(source: object, limits: InputLimits) -> Suggestion:
    columns = _columns(source, limits)
    found = {role: _named(columns, words) for role, words in _NAMES.items()}
    roles = ["label", "generic", "personalized"]
    if any(each.kind == "classes" for each in found["arm"]) and not (
        found["generic"] or found["personalized"]
    ):
        roles = ["arm", "value", *["label"] * bool(found["label"])]
    elif found["time"] and found["event"] and not found["label"]:
        roles[:1] = ["time", "event"]
    claims = Counter(each.name for role in roles for each in found[role])
    chosen = {r: found[r][0] for r in roles if len(found[r]) == 1 and claims[found[r][0].name] == 1}
    free = [each for each in columns if each not in chosen.values()]
    groups = [each for each in _named(free, _ATTRIBUTES) if each.values]
    spec: dict[str, Any] = {
        "groups": [
            c.name if c.kind == "classes" else {"column": c.name, "bins": [*map(float, c.values)]}
            for c in groups
        ],
        "columns": {role: column.name for role, column in chosen.items()},
    }
    others = [each for each in free if each not in groups and each.kind != "text"]
    questions = [
        Question(f"columns.{role}", _ASK[role], [each.name for each in found[role] or others][:8])
        for role in roles
        if role not in chosen
    ]
    if not groups:
        likely = [each.name for each in free if each.kind == "classes"][:8]
        questions.append(Question("groups", "Which columns hold the personal attributes?", likely))
    if "time" in roles:
        questions.append(Question("horizon", "By what time do the models predict the event?", []))
    if "arm" in chosen:
        questions.append(
            Question(
                "arms",
                "Which is the generic model, and which the personalized?",
                chosen["arm"].values,
            )
        )
        questions.append(
            Question("join_on", "Which id pairs the rows? In an A/B test, give `allocation`.", [])
        )
    outputs = [c for role, c in chosen.items() if role in ("generic", "personalized", "value")]
    return Suggestion(
        spec | _metric(chosen.get("label"), outputs or others, roles), questions, columns
    )


def _metric(label: Column | None, outputs: list[Column], roles: list[str]) -> dict[str, str]:
    if "arm" in roles and label is None:
        return {"metric": "score"}
    if label and label.kind != "classes":
        return {"metric": "squared_error"}
    if any(each.kind == "probabilities" for each in outputs):
        return {"metric": "brier"}
    return (
        {"metric": "squared_error"} if outputs and all(c.kind == "numbers" for c in outputs) else {}
    )


def _named(columns: list[Column], words: str) -> list[Column]:
    pattern = rf"(^|[\W_])({words})($|[\W_])"
    return [each for each in columns if re.search(pattern, each.name, re.IGNORECASE)]


def _columns(source: object, limits: InputLimits) -> list[Column]:
    try:
        _head(source, ["(any)"], limits)
    except MissingColumns as error:  # every reader names the columns that it has found instead
        names = [name for name in dict.fromkeys(error.names) if name.strip()][:_COLUMNS]
    try:
        return [
            _described(name, values)
            for name, values in zip(names, _head(source, names, limits), strict=True)
        ]
    except AuditError:  # some column cannot be read, which matters only if the audit uses it
        return [Column(name, "text", []) for name in names]


def _head(source: object, names: list[str], limits: InputLimits) -> pl.DataFrame:
    shape = Shape(attributes=tuple(map(Attribute, names)))
    with open_source(source, shape, limits) as (tables, _):
        batch = None if isinstance(tables, Tally) else next(tables["file"].batches(), None)
    if batch is None:
        raise no_rows()
    return batch.frame.head(_ROWS)


def _described(name: str, series: pl.Series) -> Column:
    if series.dtype.is_nested():
        return Column(name, "text", [])
    text = as_text(series, name).str.strip_chars().drop_nulls()
    text = text.filter(~text.str.to_lowercase().is_in(MISSING))
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    are_numbers = len(text) > 0 and bool(numbers.is_finite().fill_null(False).all())
    if text.n_unique() <= _FEW and not (are_numbers and (numbers % 1 != 0).any()):
        return Column(name, "classes", text.str.slice(0, 60).unique().sort().to_list())
    if not are_numbers:
        return Column(name, "text", [])
    edges = sorted({float(f"{edge:.2g}") for edge in np.quantile(numbers, [1 / 3, 2 / 3])})
    return Column(
        name,
        "probabilities" if numbers.is_between(0, 1).all() else "numbers",
        [f"{e:g}" for e in edges],
    )
