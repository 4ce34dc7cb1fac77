"""Refuse a table in which a person's id appears twice.

The ids' hashes are kept in a temporary file, so memory does not grow with the number of rows.
"""

import tempfile
from contextlib import suppress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bop_audit.errors import Invalid
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.faults import ROWS_SHOWN, listing, quote, row_error, rows_phrase
from bop_audit.tables.table import Table
from bop_audit.tables.values import MISSING, as_text
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import Shape

_SORTED_AT_ONCE = 2**22
_MOST_SUSPECTS = 2**20
_UUID, _UUID_LENGTH = r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", 36
_LONGEST_GAP_WORD = max(map(len, MISSING))


class Subjects:
    """Collects the ids of each batch."""

    def __init__(self, shape: Shape, limits: InputLimits) -> None:
        self._column = shape.subject or ""
        self._hash_file = tempfile.TemporaryFile(dir=limits.temp_dir)  # noqa: SIM115
        self._run_ends = [0]
        self.rows_without_id = 0

    def close(self) -> None:
        self._hash_file.close()

    def add(self, ids: pl.Series) -> None:
        """Append the hashes of a batch's ids to the file, as one sorted run."""
        self.rows_without_id += ids.null_count()
        self._hash_file.write(np.sort(ids.drop_nulls().hash().to_numpy()).tobytes())
        self._run_ends.append(self._run_ends[-1] + ids.count())

    def repeats(self, table: Table) -> tuple[int, list[int]]:
        """How many rows repeat an earlier id, and the first few of them."""
        repeats, suspects = self._repeated_hashes()
        rows = self._rows_that_repeat(table, suspects) if repeats else []
        return (repeats if rows else 0), rows

    def check(self, table: Table) -> list[Notice]:
        repeats, rows = self.repeats(table)
        if repeats:
            raise repeated_subjects(self._column, repeats, rows)
        return unnamed_subjects(self._column, self.rows_without_id)

    def _repeated_hashes(self) -> tuple[int, NDArray[np.uint64]]:
        """How many hashes repeat an earlier one, and up to `_MOST_SUSPECTS` of those hashes."""
        repeats, suspects = 0, np.empty(0, dtype=np.uint64)
        if not self._run_ends[-1]:
            return repeats, suspects
        self._hash_file.flush()
        runs = np.split(np.memmap(self._hash_file, dtype=np.uint64, mode="r"), self._run_ends[1:-1])
        # Equal hashes fall in the same range of values, so each range can be checked by itself.
        range_count = self._run_ends[-1] // _SORTED_AT_ONCE + 1
        edges = np.array(
            [2**64 * step // range_count for step in range(1, range_count)], dtype=np.uint64
        )
        for pieces in zip(*(np.split(run, run.searchsorted(edges)) for run in runs), strict=True):
            hashes = np.concatenate(pieces)
            hashes.sort()
            repeated = hashes[1:][hashes[1:] == hashes[:-1]]
            repeats += len(repeated)
            suspects = np.concatenate([suspects, repeated[: _MOST_SUSPECTS - len(suspects)]])
        return repeats, suspects

    def _rows_that_repeat(self, table: Table, suspects: NDArray[np.uint64]) -> list[int]:
        """The numbers of the first few rows whose id came before.

        Different ids can share a hash, so this reads the table again and compares the ids.
        """
        seen: set[str] = set()
        rows: list[int] = []
        rows_before = 0
        for batch in table.batches():
            ids = ids_of(batch.frame, self._column)
            lines = (ids.hash().is_in(pl.Series(suspects).implode()) & ids.is_not_null()).arg_true()
            for line, subject in zip(lines, ids.gather(lines), strict=True):
                if subject in seen:
                    rows.append(rows_before + line + 1)
                    if len(rows) == ROWS_SHOWN:
                        return rows
                seen.add(subject)
            rows_before += len(ids)
        return rows


def ids_of(frame: pl.DataFrame | pl.LazyFrame, column: str, role: str = "subject") -> pl.Series:
    ids = frame.lazy().select(role).collect().to_series()
    if isinstance(ids.dtype, pl.BaseExtension) and ids.ext.storage().dtype == pl.Binary:
        ids = ids.ext.storage()
    if ids.dtype == pl.Binary:
        ids = _bytes_as_text(ids)
    if ids.dtype.is_integer():
        return ids.cast(pl.String)
    ids = as_text(ids, column).str.strip_chars().replace("", None)
    if ids.str.len_bytes().sum() > ids.str.len_chars().sum():  # this is slow, and ASCII needs none
        ids = ids.str.normalize("NFC")
    if ids.str.ends_with(".0").any():  # pandas writes whole numbers so in a column with gaps
        ids = ids.str.replace(r"^(-?[0-9]+)\.0$", "${1}")
    if (ids.str.len_bytes() == _UUID_LENGTH).any():
        lowered = ids.str.to_lowercase()
        if not lowered.equals(ids):  # a UUID is the same in capitals
            ids = lowered.zip_with(lowered.str.contains(_UUID).fill_null(False), ids)
    return ids


def _bytes_as_text(ids: pl.Series) -> pl.Series:
    """As a CSV file would have them, so that a person in files of two formats stays one person."""
    with suppress(pl.exceptions.PolarsError):
        text = ids.cast(pl.String)
        if not text.str.contains(r"[\x00-\x08\x0e-\x1f]").any():
            return text
    return ids.bin.encode("hex").str.replace(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5")


def require_ids(ids: pl.Series, rows: pl.Series, column: str, kind: str) -> None:
    """Refuse gaps, and the words for them: all such rows would pass for one person or cluster."""
    short = pl.select(pl.when(ids.str.len_bytes() <= _LONGEST_GAP_WORD).then(ids)).to_series()
    absent = ids.is_null() | short.str.to_lowercase().is_in(MISSING).fill_null(False)
    if absent.any():
        words = ids.filter(absent).drop_nulls().unique().sort().to_list()
        hint = f" If {listing(words)} is a real id, rename it." if words else ""
        raise row_error(
            f"missing_{kind}",
            f"The column {quote(column)} must name the {kind} of every row, but has gaps. Fill "
            f"them in, or remove those rows.{hint}",
            column,
            rows.filter(absent).head(ROWS_SHOWN).to_list(),
        )


def id_keys(ids: pl.Series) -> pl.Series:
    """Hashes so long that two different ids never share one in practice."""
    high, low = (pl.lit(ids.hash(seed)).cast(pl.UInt128) for seed in (1, 2))
    return pl.select(high * pl.lit(2**64, pl.UInt128) + low).to_series()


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
