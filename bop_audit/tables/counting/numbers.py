"""Read a column as numbers, or refuse it with the rows that are none."""

import math
from dataclasses import dataclass

import polars as pl

from bop_audit.tables.counting.decimal_marks import MAY_BE_THOUSANDS, DecimalMarks
from bop_audit.tables.faults import ROWS_SHOWN, listing, quote, row_error
from bop_audit.tables.size_limits import too_many_rows
from bop_audit.tables.values import MISSING, as_text

LARGEST = 1e60  # the variance of a squared error holds fourth powers
_WEIGHTS = 1e-30, 1e30  # their squares multiply those


@dataclass(frozen=True)
class NumberColumn:
    """One batch of a column, with the data row of each entry."""

    series: pl.Series
    column: str
    rows: pl.Series

    def parse(self, marks: DecimalMarks) -> tuple[pl.Series, pl.Series | None]:
        """The numbers, null where there is none; and where that is text, if it can be."""
        if self.series.dtype == pl.Float64 or self.series.dtype.is_integer():
            return _without_nan(self.series.cast(pl.Float64)), None
        # Narrow floats go through text too: 0.7 as a float32 is less than 0.7.
        text = as_text(self.series, self.column)
        numbers, is_text, possible_marks = text.cast(pl.Float64, strict=False), None, "."
        if numbers.null_count() > text.null_count():
            text, possible_marks = text.str.strip_chars(), ".,"
            numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            is_text = numbers.is_null()
            unread = is_text.arg_true()
            gaps = text.gather(unread).str.to_lowercase().is_in(MISSING).fill_null(True)
            is_text = is_text.scatter(unread, ~gaps) if len(unread) else None
        for mark in possible_marks if self.series.dtype == pl.String else "":
            marks.look_for(mark, text, numbers, self.column, self.rows)
        return _without_nan(numbers), is_text

    def numbers(self, marks: DecimalMarks) -> pl.Series:
        numbers, is_text = self.parse(marks)
        if is_text is not None or not _all_between(numbers, -LARGEST, LARGEST):
            wrong = numbers.is_infinite() if is_text is None else numbers.is_infinite() | is_text
            self.refuse(wrong, "not_a_number", "must hold finite numbers")
        return numbers

    def counts(self, max_rows: int) -> pl.Series:
        whole = self.series if self.series.dtype.is_integer() else as_text(self.series, self.column)
        counts = whole.cast(pl.Int64, strict=False)
        if counts.has_nulls():  # perhaps written as 3.0 or 1e6
            numbers = self.parse(DecimalMarks())[0]
            usable = numbers.is_finite() & (numbers == numbers.floor())
            if self.series.dtype == pl.String:  # is 1.000 one person or a thousand?
                usable &= ~self.series.str.contains(MAY_BE_THOUSANDS)
            # From 2^53 on, parsing may have rounded the count down into the limit.
            number = pl.when(numbers < 2.0**53).then(numbers.clip(-1)).otherwise(2.0**62)
            parsed = pl.when(usable).then(number).cast(pl.Int64)
            counts = pl.select(pl.coalesce(counts, parsed)).to_series()
        self.refuse(
            counts.fill_null(-1) < 0,
            "invalid_count",
            "must hold whole numbers of people, 0 or more, with no thousands separator "
            "(a sampling weight belongs in `columns.weight`)",
        )
        if counts.cast(pl.Int128).sum() > max_rows:
            raise too_many_rows(max_rows, self.column)
        return counts

    def weights(self, marks: DecimalMarks) -> pl.Series:
        """An empty weight stays null, since only cleaning knows whether its group is excluded."""
        weights, is_text = self.parse(marks)
        wrong = weights.is_infinite() | (weights < 0)
        self.refuse(
            wrong if is_text is None else wrong | is_text,
            "invalid_weight",
            "must hold a finite weight of 0 or more in every row",
        )
        self.refuse(
            (weights > 0) & ~weights.is_between(*_WEIGHTS),
            "invalid_weight",
            "must hold 0 or weights from {:g} to {:g} (multiplying all by one number changes no "
            "estimate)".format(*_WEIGHTS),
        )
        return weights

    def require_between(
        self, numbers: pl.Series, low: float, high: float, code: str, rule: str
    ) -> None:
        if not _all_between(numbers, low, high):
            self.refuse(~numbers.is_between(low, high), code, rule)

    def refuse(self, wrong: pl.Series, code: str, rule: str) -> None:
        if wrong.any():
            first = wrong.arg_true().head(ROWS_SHOWN)
            found = as_text(self.series.gather(first), self.column).to_list()
            raise row_error(
                code,
                f"The column {quote(self.column)} {rule}, but has "
                f"{listing(dict.fromkeys(found))}. Correct those values, or name another column.",
                self.column,
                self.rows.gather(first).to_list(),
            )


def _all_between(numbers: pl.Series, low: float, high: float) -> bool:
    """A quick look that spares most batches the search for faulty rows. A gap fails it."""
    values = numbers.to_numpy()
    return bool(low <= values.min(initial=low) and values.max(initial=high) <= high)


def _without_nan(numbers: pl.Series) -> pl.Series:
    """In one piece, too, so that NumPy can read it without a copy."""
    numbers = numbers.rechunk()
    return numbers.fill_nan(None) if math.isnan(numbers.to_numpy().min(initial=0)) else numbers
