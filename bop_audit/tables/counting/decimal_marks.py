"""Whether a file writes its decimals with a point or a comma."""

from dataclasses import dataclass, field

import polars as pl

from bop_audit.tables.faults import quote, row_error

# `1,234` is either a little over one, or over a thousand.
MAY_BE_THOUSANDS = r"^\s*[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"
_OTHER = {".": ",", ",": "."}


@dataclass
class DecimalMarks:
    """The decimal marks met so far. `1,234` can be read only in the light of other values."""

    usual: str = "."  # the mark that files with this field separator tend to have
    # A first value and its row, for each column and mark.
    examples: dict[tuple[str, str], tuple[str, int]] = field(default_factory=dict)
    # DecimalMarks seen where they cannot be separating thousands.
    proven: set[str] = field(default_factory=set)

    @classmethod
    def for_separator(cls, separator: str | None) -> "DecimalMarks":
        """Spreadsheets split fields by semicolons where the comma is taken for decimals."""
        return cls("," if separator == ";" else ".")

    def join(self, other: "DecimalMarks") -> "DecimalMarks":
        """The marks met in two parts of one table."""
        usual = self.usual if self.examples else other.usual
        return DecimalMarks(usual, other.examples | self.examples, self.proven | other.proven)

    def look_for(
        self, mark: str, text: pl.Series, numbers: pl.Series, column: str, rows: pl.Series
    ) -> None:
        """Note this mark if it occurs in some `text` that was read as one of the `numbers`."""
        if (column, mark) in self.examples and mark in self.proven:
            return
        marked = (text.str.contains(mark, literal=True) & numbers.is_not_null()).arg_true()
        if len(marked):
            self.examples.setdefault((column, mark), (text[marked[0]], rows[marked[0]]))
            if not text.gather(marked).str.contains(MAY_BE_THOUSANDS).all():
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
