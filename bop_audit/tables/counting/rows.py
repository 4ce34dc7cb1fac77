"""Check one batch of rows, and turn its columns of numbers into numbers."""

from dataclasses import replace

import polars as pl

from bop_audit.metrics.catalogue import METRICS
from bop_audit.metrics.definition import Inputs
from bop_audit.metrics.given_loss import SCORE
from bop_audit.tables.counting.clusters import hashed_clusters
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.numbers import LARGEST, NumberColumn
from bop_audit.tables.values import require_plain
from bop_audit.tally.shape import FAR_OFF, NUMBER, ONE_OF_MANY_NUMBERS, TEXT, Shape

_BITS = {"true": "1", "True": "1", "TRUE": "1", "false": "0", "False": "0", "FALSE": "0"}


def parse_rows(
    frame: pl.DataFrame, rows_before: int, shape: Shape, marks: DecimalMarks, max_rows: int
) -> pl.DataFrame:
    """The batch with its numbers as floats, and each line's data row in the column `row`.

    Columns that serve as keys stay as they are. They become text only after counting, when few
    values are left.
    """
    first = rows_before + 1
    frame = frame.hstack([pl.int_range(first, first + frame.height, eager=True).alias("row")])
    if "count" in frame.columns:
        source = NumberColumn(frame["count"], shape.count or "", frame["row"])
        counts = source.counts(max_rows)
        frame = frame.with_columns(count=counts).filter(counts > 0)
    parsed: dict[str, pl.Series] = {}
    for role, column in shape.columns.items():
        source = NumberColumn(frame[role], column, frame["row"])
        if role in shape.numbered_keys:
            parsed[role] = parse_numbers(role, source, shape, marks)
        elif role == "label" and shape.labels_may_be_amounts:
            parsed |= _outcome(source, marks)
        elif role == "weight":
            parsed[role] = source.weights(marks)
        elif role not in ("subject", "stratum", "cluster"):
            require_plain(source.series.dtype, column)
    if shape.cluster is not None:
        parsed |= hashed_clusters(frame, shape)
    return frame.with_columns(**parsed) if parsed else frame


def parse_numbers(role: str, source: NumberColumn, shape: Shape, marks: DecimalMarks) -> pl.Series:
    if role in shape.models and shape.metric == SCORE.name:
        source = replace(source, series=_booleans_as_bits(source.series))
    numbers = source.numbers(marks)
    inputs = {METRICS[loss.metric].inputs for loss in shape.losses if role in shape.models}
    calibrated = shape.calibration and role in shape.audited_roles
    if role == "score" or calibrated or Inputs.PROBABILITIES in inputs:
        rule = "must hold probabilities, from 0 to 1"
        source.require_between(numbers, 0, 1, "not_a_probability", rule)
    elif inputs:
        _require_moderate(numbers, source)
    if shape.ranked and role in shape.models:
        low, high = shape.score_ranges.of(role)
        rule = (
            f"must hold scores from {low:g} to {high:g}, unless `score_range` gives the lowest and "
            "highest that are possible"
        )
        source.require_between(numbers, low, high, "score_out_of_range", rule)
    return numbers


def _booleans_as_bits(series: pl.Series) -> pl.Series:
    """A pass or a fail is a score. Under `loss`, true might mean either, and is refused."""
    if series.dtype == pl.String:
        return series.replace(_BITS)
    return series.cast(pl.UInt8) if series.dtype == pl.Boolean else series


def _outcome(source: NumberColumn, marks: DecimalMarks) -> dict[str, pl.Series]:
    """Read a label that may be one of two classes, or any number."""
    numbers, _ = source.parse(marks)
    _require_moderate(numbers, source)
    is_number = numbers.is_not_null()
    low, high = numbers.min(), numbers.max()
    many = low is not None and ((numbers > low) & (numbers < high)).any()
    label = source.series
    if many:  # the values are no classes, and as keys they would make a cell for each row
        words = label if label.dtype == pl.String else pl.lit(None, pl.String)
        label = pl.select(pl.coalesce(_kind_of_amount(pl.lit(numbers)), words)).to_series()
    kind = pl.when(is_number).then(ONE_OF_MANY_NUMBERS if many else NUMBER).otherwise(TEXT)
    return {"label": label, "outcome": numbers, "numeric": pl.select(kind).to_series()}


def _kind_of_amount(amount: pl.Expr) -> pl.Expr:
    """A few kinds, which keep 0 and 1 apart from numbers that may be codes for a missing label."""
    return (
        pl.when(amount < 0).then(pl.lit("-1"))
        .when(amount == 0).then(pl.lit("0"))
        .when(amount == 1).then(pl.lit("1"))
        .when(amount < FAR_OFF).then(pl.lit("2"))
        .when(amount >= FAR_OFF).then(pl.lit("9"))
    )  # fmt: skip


def _require_moderate(numbers: pl.Series, source: NumberColumn) -> None:
    rule = f"must hold finite numbers between -{LARGEST:g} and {LARGEST:g}"
    source.require_between(numbers, -LARGEST, LARGEST, "not_a_number", rule)
