"""Rows that each hold one model's value, in long form or from an experiment."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from bop_audit.errors import spec_error
from bop_audit.schemas.members import Guard
from bop_audit.schemas.spec import Spec
from bop_audit.tables.class_names import bit_of, class_key
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.keys import key_column
from bop_audit.tables.counting.numbers import NumberColumn
from bop_audit.tables.counting.rows import booleans_as_bits
from bop_audit.tables.faults import listing, quote, rows_phrase
from bop_audit.tables.values import coded, value_text
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import Shape

_ROLES = "generic", "personalized"


def by_arm(
    frames: Iterator[pl.DataFrame],
    shape: Shape,
    spec: Spec,
    marks: DecimalMarks,
    notices: list[Notice],
) -> Iterator[pl.DataFrame]:
    """The two arms' rows, with a column for each model. An arm that is absent is refused last."""
    wanted = {_key(value_text(name)): at for at, (_, name) in enumerate(spec.arms)}
    column, rows, seen = shape.inputs["arm"], np.zeros(3, dtype=np.int64), set[str]()
    for frame in frames:
        names = coded(frame["arm"], column)
        missing = pl.Series(names.where(lambda name: not class_key(name)))
        NumberColumn(frame["arm"], column, frame["row"]).refuse(
            missing, "missing_values", "must name an arm in every row"
        )
        seen |= {name for name in names.values[:20] if name and len(seen) < 20}
        arm = np.array([wanted.get(_key(name), 2) for name in names.values], dtype=np.uint8)[
            names.codes
        ]
        rows += np.bincount(arm, minlength=3)
        frame = frame.drop("arm").with_columns(pl.Series(key_column("arm"), arm)).filter(arm < 2)
        yield _as_pairs(frame, spec) if spec.is_long else _as_outcomes(frame, shape, spec, marks)
    for (role, name), count in zip(spec.arms, rows, strict=False):
        # One part of an experiment may lack an arm by chance.
        if not count and rows.any() and (rows[2] or spec.is_long):
            raise spec_error(
                f"No row has {quote(value_text(name))} in the column {quote(column)}, which holds "
                f"{listing(sorted(seen))}. Name the {role} model in `arms.{role}`.",
                f"/arms/{role}",
                "unknown_arm",
            )
    if rows[2]:
        detail = f"Left out {rows_phrase(int(rows[2]))} of other arms in {quote(column)}."
        notices.append(Notice("other_arms", detail))


def _key(name: str | None) -> str:
    return bit_of(class_key(name))


def _prefixes(spec: Spec) -> list[str]:
    return list(dict.fromkeys(["", *(g.columns.prefix for g in spec.guards if g.columns)]))


def _as_pairs(frame: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """Each row has its value under its own model, until it meets its partner."""
    arm = pl.col(key_column("arm"))
    return frame.with_columns(
        pl.when(arm == at).then(prefix + "value").alias(prefix + role)
        for prefix in _prefixes(spec)
        for at, role in enumerate(_ROLES)
    ).drop(prefix + "value" for prefix in _prefixes(spec))


def _as_outcomes(
    frame: pl.DataFrame, shape: Shape, spec: Spec, marks: DecimalMarks
) -> pl.DataFrame:
    """Each outcome stands beside the worst one possible, so that its gain says how good it is."""
    columns = {key_column("capped"): pl.zeros(frame.height, pl.UInt8, eager=True)}
    asked: list[Spec | Guard] = [spec, *spec.guards]
    for given, condition in zip(asked, spec.conditions, strict=True):
        role = condition.prefix + "value"
        source = NumberColumn(booleans_as_bits(frame[role]), shape.inputs[role], frame["row"])
        values = source.numbers(marks)
        if given.value_range is None:
            rule = "must hold 0 or 1, unless `value_range` gives the lowest and highest outcome"
            source.refuse((values != 0) & (values != 1), "value_range_required", rule)
        elif spec.beyond_range == "clip":
            clipped = values.clip(*given.value_range)
            columns[key_column("capped")] |= (clipped != values).fill_null(False).cast(pl.UInt8)
            values = clipped
        columns[condition.prefix + "personalized"] = values
        columns[condition.prefix + "generic"] = pl.repeat(
            condition.worst_value, len(values), eager=True
        )
    return frame.drop(prefix + "value" for prefix in _prefixes(spec)).with_columns(**columns)
