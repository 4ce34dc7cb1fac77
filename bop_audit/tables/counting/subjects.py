"""Refuse repeated ids. Their hashes wait on disk, so memory stays level however many there are."""

import tempfile
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bop_audit.errors import Invalid
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.faults import ROWS_SHOWN, quote, row_error, rows_phrase
from bop_audit.tables.table import Table
from bop_audit.tables.values import as_text
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import Shape

_SORTED_AT_ONCE = 2**22
_SUSPECTS = 2**20


class Subjects:
    def __init__(self, shape: Shape, limits: InputLimits) -> None:
        self._column = shape.subject or ""
        self._spill: IO[bytes] | None = None
        if shape.subject is not None:
            self._spill = tempfile.TemporaryFile(dir=limits.temp_dir)  # noqa: SIM115
        self._runs = [0]
        self._empty = 0

    def close(self) -> None:
        if self._spill:
            self._spill.close()

    def add(self, frame: pl.DataFrame) -> None:
        if self._spill:
            ids = ids_of(frame, self._column).drop_nulls()
            self._empty += frame.height - len(ids)
            self._spill.write(np.sort(ids.hash().to_numpy()).tobytes())
            self._runs.append(self._runs[-1] + len(ids))

    def check(self, table: Table) -> list[Notice]:
        repeats, suspects = self._repeated_hashes()
        if repeats and (rows := self._confirm(table, suspects)):
            raise repeated_subjects(self._column, repeats, rows)
        return unnamed_subjects(self._column, self._empty)

    def _repeated_hashes(self) -> tuple[int, NDArray[np.uint64]]:
        repeats, suspects = 0, np.empty(0, dtype=np.uint64)
        if not self._spill or not self._runs[-1]:
            return repeats, suspects
        self._spill.flush()
        runs = np.split(np.memmap(self._spill, dtype=np.uint64, mode="r"), self._runs[1:-1])
        ranges = self._runs[-1] // _SORTED_AT_ONCE + 1
        edges = np.array([2**64 * step // ranges for step in range(1, ranges)], dtype=np.uint64)
        for pieces in zip(*(np.split(run, run.searchsorted(edges)) for run in runs), strict=True):
            hashes = np.concatenate(pieces)
            hashes.sort()
            again = hashes[1:][hashes[1:] == hashes[:-1]]
            repeats += len(again)
            suspects = np.concatenate([suspects, again[: _SUSPECTS - len(suspects)]])
        return repeats, suspects

    def _confirm(self, table: Table, suspects: NDArray[np.uint64]) -> list[int]:
        """Rows whose id came before. Different ids can share a hash, so the ids decide."""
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


def ids_of(frame: pl.DataFrame | pl.LazyFrame, column: str) -> pl.Series:
    ids = frame.lazy().select("subject").collect().to_series()
    if isinstance(ids.dtype, pl.BaseExtension):
        ids = ids.ext.storage()
    if ids.dtype == pl.Binary:  # UUIDs and hashes, which are not text
        ids = ids.bin.encode("hex")
    return as_text(ids, column).str.strip_chars().str.normalize("NFC").replace("", None)


def repeated_subjects(column: str, repeats: int, rows: list[int]) -> Invalid:
    return row_error(
        "repeated_subject",
        f"In {rows_phrase(repeats)}, the column {quote(column)} repeats an earlier id. The bounds "
        "need one row a person: keep one for each id.",
        column,
        rows,
    )


def unnamed_subjects(column: str, count: int) -> list[Notice]:
    detail = (
        f"The column {quote(column)} is empty in {rows_phrase(count)}, which could not be checked "
        "for repeats. Give every row an id."
    )
    return [Notice("missing_subjects", detail)] if count else []
