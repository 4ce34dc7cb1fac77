"""Columns of numbers, and whether a file writes its decimals with a point or a comma."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from bop_audit.tables.faults import ROWS_SHOWN, listing, quote, row_error
from bop_audit.tables.size_limits import too_many_rows
from bop_audit.tables.values import MISSING, as_text
from bop_audit.tally.arrays import Mask
from bop_audit.tally.cleaned import Counts, Floats

_THOUSANDS = r"^\s*[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"
_OTHER = {".": ",", ",": "."}


@dataclass
class Marks:
    """The decimal marks met so far. `1,234` can be read only in the light of other values."""

    usual: str = "."
    # A first value and its row, for each column and mark.
    examples: dict[tuple[str, str], tuple[str, int]] = field(default_factory=dict)
    # Marks seen where they cannot be separating thousands.
    proven: set[str] = field(default_factory=set)

    @classmethod
    def beside(cls, separator: str | None) -> "Marks":
        """Spreadsheets split fields by semicolons where the comma is taken for decimals."""
        return cls("," if separator == ";" else ".")

    def join(self, other: "Marks") -> "Marks":
        usual = self.usual if self.examples else other.usual
        return Marks(usual, other.examples | self.examples, self.proven | other.proven)

    def note(self, text: pl.Series, numbers: pl.Series, column: str, rows: Counts) -> None:
        for mark in _OTHER:
            if (column, mark) in self.examples and mark in self.proven:
                continue
            marked = (text.str.contains(mark, literal=True) & numbers.is_not_null()).arg_true()
            if len(marked):
                self.examples.setdefault((column, mark), (text[marked[0]], int(rows[marked[0]])))
                if not text.gather(marked).str.contains(_THOUSANDS).all():
                    self.proven.add(mark)

    def settle(self) -> str:
        """The file's decimal mark, once all of it has been read."""
        for (column, mark), (value, row) in self.examples.items():
            if other := self.examples.get((column, _OTHER[mark])):
                raise row_error(
                    "ambiguous_number",
                    f"The column {quote(column)} has both {quote(value)} and {quote(other[0])}. "
                    "Write every number with the same decimal mark and no thousands separator.",
                    column,
                    sorted([row, other[1]]),
                )
            if mark not in self.proven and (mark != self.usual or self.proven):
                raise row_error(
                    "ambiguous_number",
                    f"In the column {quote(column)}, {quote(value)} may have decimals or a "
                    "thousands separator. Save the table with commas between fields, decimal "
                    "points and no thousands separator, or as Parquet.",
                    column,
                    [row],
                )
        return "," if any(mark == "," for _, mark in self.examples) else "."


@dataclass(frozen=True)
class NumberColumn:
    """One batch of a column, with the data row of each entry."""

    series: pl.Series
    column: str
    rows: Counts

    def parse(self, marks: Marks) -> tuple[Floats, Mask]:
        """The numbers, NaN where there is none; and where that is text rather than a gap."""
        is_text = np.zeros(len(self.series), dtype=bool)
        if self.series.dtype == pl.Float64 or self.series.dtype.is_integer():
            return self.series.cast(pl.Float64).to_numpy(), is_text
        # Narrow floats go through text too: 0.7 as a float32 is less than 0.7.
        text = as_text(self.series, self.column)
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() > text.null_count():
            text = text.str.strip_chars()
            pointed = text.str.replace(",", ".", literal=True)
            numbers = pointed.cast(pl.Float64, strict=False)
            unread = numbers.is_null().arg_true()
            gaps = text.gather(unread).str.to_lowercase().is_in(MISSING).fill_null(True)
            is_text[unread.to_numpy()] = ~gaps.to_numpy()
        if self.series.dtype == pl.String:
            marks.note(text, numbers, self.column, self.rows)
        return numbers.to_numpy(), is_text

    def numbers(self, marks: Marks) -> Floats:
        numbers, is_text = self.parse(marks)
        self.refuse(is_text | np.isinf(numbers), "not_a_number", "must hold finite numbers")
        return numbers

    def counts(self, max_rows: int) -> Counts:
        whole = self.series
        if not whole.dtype.is_integer():
            whole = as_text(whole, self.column)
        whole = whole.cast(pl.Int64, strict=False)
        counts = whole.fill_null(-1).to_numpy()
        if whole.has_nulls():
            numbers = self.parse(Marks())[0]
            usable = np.isfinite(numbers) & (numbers == np.floor(numbers))
            # From 2^53 on, parsing may have rounded the count down into the limit.
            numbers = np.where(numbers < 2.0**53, np.maximum(numbers, -1), 2.0**62)
            if self.series.dtype == pl.String:  # is 1.000 one person or a thousand?
                usable &= ~self.series.str.contains(_THOUSANDS).fill_null(False).to_numpy()
            counts = np.where(counts < 0, np.where(usable, numbers, -1).astype(np.int64), counts)
        self.refuse(
            counts < 0,
            "invalid_count",
            "must hold whole numbers of people, 0 or more, with no thousands separator "
            "(sampling weights are not counts)",
        )
        # The first sum cannot overflow, and the second cannot round.
        if counts.sum(dtype=np.float64) > 2 * max_rows or counts.sum() > max_rows:
            raise too_many_rows(max_rows, self.column)
        return counts

    def refuse(self, wrong: Mask, code: str, rule: str) -> None:
        if wrong.any():
            first = np.flatnonzero(wrong)[:ROWS_SHOWN]
            found = as_text(self.series.gather(first), self.column).to_list()
            raise row_error(
                code,
                f"The column {quote(self.column)} {rule}, but has "
                f"{listing(dict.fromkeys(found))}. Correct those values, or name another column.",
                self.column,
                self.rows[first].tolist(),
            )
