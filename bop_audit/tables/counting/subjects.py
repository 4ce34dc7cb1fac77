"""Refuse a table in which a person's id appears twice."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import polars as pl

from bop_audit.errors import Invalid
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.counting.ids import hashed, ids_of
from bop_audit.tables.faults import ROWS_SHOWN, quote, row_error, rows_phrase
from bop_audit.tables.spill import Spill
from bop_audit.tally.cleaned import Notice


@dataclass
class Repeats:
    """How many rows repeat an earlier id, and the first few of them."""

    count: int = 0
    rows: list[int] = field(default_factory=list)

    def look_in(self, partition: pl.DataFrame) -> None:
        """The partition holds all rows with its values of `id`."""
        if partition["id"].n_unique() < partition.height:
            repeated = pl.col("id").is_not_null() & ~pl.col("id").is_first_distinct()
            rows = partition.sort("row").filter(repeated)["row"]
            self.count += len(rows)
            self.rows = sorted([*self.rows, *rows.head(ROWS_SHOWN)])[:ROWS_SHOWN]


def with_distinct_subjects(
    batches: Iterable[pl.DataFrame], column: str, limits: InputLimits, notices: list[Notice]
) -> Iterator[pl.DataFrame]:
    """Pass the rows on. After the last, refuse repeats, and add a notice of rows without an id."""
    repeats, without_id = Repeats(), 0
    with Spill(limits.temp_dir) as spill:
        for rows in batches:
            ids = ids_of(rows["subject"], column)
            without_id += ids.null_count()
            spill.add(rows.select("row", id=hashed(ids)).filter(ids.is_not_null()))
            yield rows
        for partition in spill.by_hash("id"):
            repeats.look_in(partition)
    if repeats.count:
        raise repeated_subjects(column, repeats.count, repeats.rows)
    notices += unnamed_subjects(column, without_id)


def repeated_subjects(column: str, repeats: int, rows: list[int]) -> Invalid:
    return row_error(
        "repeated_subject",
        f"In {rows_phrase(repeats)}, the column {quote(column)} repeats an earlier id. The bounds "
        'need independent rows. Set `repeats` to "average" to count each person once, with the '
        "mean of their rows, or keep one row for each id. If the ids are sites or schools and not "
        "people, name the column in `columns.cluster` instead.",
        column,
        rows,
    )


def unnamed_subjects(column: str, count: int) -> list[Notice]:
    detail = (
        f"The column {quote(column)} is empty in {rows_phrase(count)}, which could not be checked "
        "for repeats. Give every row an id."
    )
    return [Notice("missing_subjects", detail)] if count else []
