"""From each class's probability to what is counted: a class or one probability, and any losses."""

import numpy as np
import polars as pl

from bop_audit.arrays import Counts, Floats
from bop_audit.errors import spec_error
from bop_audit.metrics.several_classes import LOSSES
from bop_audit.schemas.layout_checks import TAKES_NO_CLASSES, metric_without_classes
from bop_audit.schemas.spec import Spec
from bop_audit.tables.class_names import bit_of, class_key
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.numbers import NumberColumn
from bop_audit.tables.faults import ROWS_SHOWN, listing, quote, row_error
from bop_audit.tables.shaping import has_class_losses
from bop_audit.tables.values import MISSING, coded, value_text
from bop_audit.tally.shape import Shape

_TOLERANCE = 0.02  # of a row's sum, for probabilities that were rounded


def reduced(frame: pl.DataFrame, shape: Shape, spec: Spec, marks: DecimalMarks) -> pl.DataFrame:
    names = spec.class_names
    chances = {role: _chances(frame, role, shape, spec, marks) for role in shape.models}
    found = {role: each for role, each in chances.items() if each is not None}
    if not found:
        return frame
    if name := metric_without_classes(spec):
        raise spec_error(TAKES_NO_CLASSES.format(name), "/metric")
    label, columns = _label_positions(frame, shape, names), {}
    for role, each in found.items():
        is_known = ~np.isnan(each).any(axis=1)
        if shape.scored:
            columns[role] = pl.Series(each[:, _positive(spec)]).scatter(
                np.flatnonzero(~is_known), None
            )
        else:
            likeliest = pl.Series(names).gather(each.argmax(axis=1))
            columns[role] = likeliest.scatter(np.flatnonzero(~is_known), None)
        of_label = each[np.arange(len(each)), label]
        for condition in (c for c in spec.conditions if c.prefix and c.metric.needs_label):
            losses = LOSSES[condition.metric.name](each, of_label)
            columns[condition.prefix + role] = pl.Series(losses, nan_to_null=True)
    if spec.scores_one_class:
        name = value_text(spec.positive_label)
        sides = [name if at == _positive(spec) else f"not {name}" for at in range(len(names))]
        columns["label"] = pl.Series([*sides, None]).gather(label)
    return frame.drop(name for name in frame.columns if "/" in name).with_columns(**columns)


def _key(name: str | None) -> str:
    return bit_of(class_key(name))


def _positive(spec: Spec) -> int:
    keys, given = [*map(_key, spec.class_names)], spec.positive_label
    wanted = "1" if given is None else _key(value_text(given))
    is_default = given is None and {*keys} in ({"0", "1"}, {"-1", "1"})
    if wanted in keys and (given is not None or is_default):
        return keys.index(wanted)
    detail = f"Set `positive_label` to one of the classes: {listing(spec.class_names)}."
    raise spec_error(detail, "/positive_label", "positive_label_required")


def _label_positions(frame: pl.DataFrame, shape: Shape, names: list[str]) -> Counts:
    """Each label's place among the classes, or −1 where it is missing."""
    column, places = shape.columns["label"], {_key(name): at for at, name in enumerate(names)}
    labels = coded(frame["label"], column)
    unknown = labels.where(
        lambda v: bool(v) and _key(v) not in places and class_key(v) not in MISSING
    )
    rule = f"must hold one of the classes {listing(names)}"
    NumberColumn(frame["label"], column, frame["row"]).refuse(
        pl.Series(unknown), "unlisted_class", rule
    )
    return np.array([places.get(_key(value), -1) for value in labels.values], dtype=int)[
        labels.codes
    ]


def _chances(
    frame: pl.DataFrame, role: str, shape: Shape, spec: Spec, marks: DecimalMarks
) -> Floats | None:
    """By row and class. None if the column holds one value a row, and that will do."""
    count, column, rows = len(spec.class_names), shape.models[role], frame["row"]
    if f"{role}/0" in frame.columns:
        parts = [
            NumberColumn(frame[r], shape.inputs[r], rows)
            for r in (f"{role}/{at}" for at in range(count))
        ]
    elif (lists := _as_lists(frame[role])) is not None:
        wrong = (lists.list.len() != count).fill_null(False)
        _refuse(wrong, rows, column, f"must hold a probability for each of the {count} `classes`")
        parts = [
            NumberColumn(lists.list.get(at, null_on_oob=True), column, rows) for at in range(count)
        ]
    elif (
        shape.inputs
        and spec.has_several_classes
        and (spec.scores_one_class or has_class_losses(spec))
    ):
        given = frame[role].is_not_null()
        _refuse(given, rows, column, f"must hold a list of {count} probabilities in each row")
        return np.full((frame.height, count), np.nan)
    else:
        return None
    values = [part.numbers(marks) for part in parts]
    for part, numbers in zip(parts, values, strict=True):
        part.require_between(
            numbers, 0, 1, "not_a_probability", "must hold probabilities, from 0 to 1"
        )
    chances = np.column_stack([each.to_numpy() for each in values])
    off = np.abs(chances.sum(axis=1) - 1) > _TOLERANCE + 1e-9
    _refuse(pl.Series(off), rows, column, f"must add up to 1 in each row, within {_TOLERANCE}")
    return chances


def _as_lists(values: pl.Series) -> pl.Series | None:
    """A CSV has a list as text: `[0.1, 0.9]`, or from NumPy `[0.1 0.9]`."""
    if isinstance(values.dtype, pl.Array):
        return values.arr.to_list()
    if values.dtype == pl.String and values.str.starts_with("[").any():
        return values.replace("", None).str.extract_all(r"[^\[\],\s]+")
    return values if isinstance(values.dtype, pl.List) else None


def _refuse(wrong: pl.Series, rows: pl.Series, column: str, rule: str) -> None:
    if wrong.any():
        raise row_error(
            "invalid_probabilities",
            f"The probabilities in {quote(column)} {rule}. Give every class, and no logits.",
            column,
            rows.filter(wrong).head(ROWS_SHOWN).to_list(),
        )
