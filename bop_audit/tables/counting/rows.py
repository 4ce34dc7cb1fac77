"""Check a table's rows a batch at a time, and give them their numbers and keys.

Parsed rows are what every later step takes. They have their data row in `row`, each column of
numbers as floats under its role, and each key under `key NAME`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import polars as pl

from bop_audit.metrics.amounts import DEVIANCE
from bop_audit.metrics.catalogue import METRICS
from bop_audit.metrics.definition import Inputs
from bop_audit.metrics.given_loss import SCORE
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.counting.clusters import hashed_clusters
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.keys import key_column, number_keys
from bop_audit.tables.counting.numbers import LARGEST, NumberColumn
from bop_audit.tables.table import Progress, Table
from bop_audit.tables.values import DECIMAL_COMMA, as_text, require_plain
from bop_audit.tally.shape import FAR_OFF, NUMBER, ONE_OF_MANY_NUMBERS, TEXT, Shape

_BITS = {"true": "1", "True": "1", "TRUE": "1", "false": "0", "False": "0", "FALSE": "0"}


@dataclass(frozen=True)
class Rows:
    """A table's parsed rows."""

    table: Table
    batches: Callable[[], Iterator[pl.DataFrame]]  # each call starts from the top
    marks: DecimalMarks
    in_order: bool = True

    @staticmethod
    def of(
        table: Table, shape: Shape, limits: InputLimits, progress: Progress | None = None
    ) -> "Rows":
        marks = DecimalMarks.for_separator(table.separator)

        def batches() -> Iterator[pl.DataFrame]:
            return (parse_rows(frame, shape, marks, limits) for frame in numbered(table, progress))

        return Rows(table, batches, marks)


def numbered(table: Table, progress: Progress | None = None) -> Iterator[pl.DataFrame]:
    """The table's batches, with the column `row`."""
    first = 1
    for batch in table.batches():
        frame = batch.frame
        yield frame.hstack([pl.int_range(first, first + frame.height, eager=True).alias("row")])
        first += frame.height
        if progress:
            progress(batch.done)


def parse_rows(
    frame: pl.DataFrame, shape: Shape, marks: DecimalMarks, limits: InputLimits
) -> pl.DataFrame:
    """The frame may lack some roles, as each table of a join does."""
    if shape.count is not None and "count" in frame.columns:
        counts = NumberColumn(frame["count"], shape.count, frame["row"]).counts(limits.max_rows)
        frame = frame.with_columns(count=counts).filter(counts > 0)
    numbers: dict[str, pl.Series] = {}
    keys: dict[str, pl.Series | pl.Expr] = {}
    roles = [
        role for role in shape.columns if role in frame.columns and role not in ("count", "subject")
    ]
    for role in roles:
        source = NumberColumn(frame[role], shape.columns[role], frame["row"])
        if role == "weight" or role in shape.numbered_keys:
            numbers[role] = _numbers(role, source, shape, marks)
            keys |= number_keys(role, source.series.dtype, shape)
        elif role in shape.guard_columns:
            numbers[role] = _guard_values(source, frame, marks, role)
        elif role == "label" and shape.labels_may_be_amounts:
            numbers["outcome"], keys["label"], keys["numeric"] = _outcome(source, marks)
        elif role == "cluster":
            keys |= hashed_clusters(frame, shape)
        elif role != "stratum":
            keys[role] = _as_key(source, role in shape.group_roles and marks.usual == ",")
    for power in {loss.parameter for loss in shape.losses if loss.metric == DEVIANCE.name}:
        _require_deviance(frame, numbers, shape, is_gamma=power == 2)
    rows = frame.drop(roles).with_columns(**numbers).lazy()
    keyed = rows.with_columns(key.alias(key_column(name)) for name, key in keys.items())
    return keyed.collect(engine="in-memory")


def _as_key(source: NumberColumn, has_decimal_commas: bool) -> pl.Series:
    """Most types stay as they are, and become text after counting, when few values are left."""
    values = source.series
    require_plain(values.dtype, source.column)
    if isinstance(values.dtype, pl.BaseExtension):
        return as_text(values, source.column)
    if has_decimal_commas:  # the group `1,5` is what other files call `1.5`
        return values.str.replace(f"^{DECIMAL_COMMA}$", "${1}.${2}")
    return values


def _numbers(role: str, source: NumberColumn, shape: Shape, marks: DecimalMarks) -> pl.Series:
    if role == "weight":
        return source.weights(marks)
    if role in shape.models and shape.metric == SCORE.name:
        source = replace(source, series=booleans_as_bits(source.series))
    numbers = source.numbers(marks)
    inputs = {METRICS[loss.metric].inputs for loss in shape.losses if role in shape.models}
    calibrated = shape.calibration and role in shape.audited_roles and not shape.has_totals
    if role == "score" or calibrated or Inputs.PROBABILITIES in inputs:
        rule = "must hold probabilities, from 0 to 1"
        source.require_between(numbers, 0, 1, "not_a_probability", rule)
    elif inputs:
        _require_moderate(numbers, source)
    if shape.has_grids and role in shape.models:
        low, high = shape.score_ranges.of(role)
        rule = (
            f"must hold scores from {low:g} to {high:g} for a tally that adds up, unless "
            "`score_range` gives the lowest and highest that are possible"
        )
        source.require_between(numbers, low, high, "score_out_of_range", rule)
    return numbers


def _guard_values(
    source: NumberColumn, frame: pl.DataFrame, marks: DecimalMarks, role: str
) -> pl.Series:
    numbers = replace(source, series=booleans_as_bits(source.series)).numbers(marks)
    _require_moderate(numbers, source)
    if numbers.has_nulls():
        model = role.partition(".")[2]
        is_needed = frame[model].is_not_null() if model in frame.columns else True
        rule = "is guarded, so it needs a value wherever the model has one"
        source.refuse(numbers.is_null() & is_needed, "missing_values", rule)
    return numbers


def _require_deviance(
    frame: pl.DataFrame, numbers: dict[str, pl.Series], shape: Shape, *, is_gamma: bool
) -> None:
    for name in (name for name in numbers if name in shape.models or name == "outcome"):
        role, may_be_0 = ("label", not is_gamma) if name == "outcome" else (name, False)
        wrong = numbers[name] < (0 if may_be_0 else 1 / LARGEST)
        rule = f"must hold numbers {'from' if may_be_0 else 'above'} 0 under this `deviance`"
        NumberColumn(frame[role], shape.columns[role], frame["row"]).refuse(
            wrong, "not_positive", rule
        )


def booleans_as_bits(series: pl.Series) -> pl.Series:
    """A pass or a fail is a score. Under `loss`, true might mean either, and is refused."""
    if series.dtype == pl.String:
        return series.replace(_BITS)
    return series.cast(pl.UInt8) if series.dtype == pl.Boolean else series


def _outcome(source: NumberColumn, marks: DecimalMarks) -> tuple[pl.Series, pl.Series, pl.Series]:
    """A label that may be a class or an amount: as a number, and its keys `label` and `numeric`."""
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
    return numbers, label, pl.select(kind).to_series()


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
