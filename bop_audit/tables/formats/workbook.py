"""The first sheet of an xlsx workbook."""

import zipfile
import zlib
from pathlib import Path

import fastexcel
import polars as pl

from bop_audit.errors import data_error
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.columns import count_found, has_all, loose, match_columns, unused_counts
from bop_audit.tables.faults import ROWS_SHOWN, corrupt, no_rows, quote, row_error
from bop_audit.tables.formats.copies import without_copies
from bop_audit.tables.formats.header import (
    TITLE_LINES,
    is_filler,
    refuse_headless,
    refuse_rows_above,
)
from bop_audit.tables.formats.totals import last_row, refuse_totals
from bop_audit.tables.formats.workbook_archive import inspect_archive
from bop_audit.tables.table import Table, slices
from bop_audit.tables.values import as_text
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import Shape

_ERRORS_OF_A_DAMAGED_FILE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    ValueError,
    OSError,
)


def open_workbook(path: Path, shape: Shape, limits: InputLimits) -> Table:
    try:
        archive = inspect_archive(path, limits)
        book = fastexcel.read_excel(archive.content)
        text = _first_sheet_as_text(book)
        first_rows = [[cell or "" for cell in row] for row in text.head(TITLE_LINES).rows()]
        header_row = _header_row(first_rows, shape)
        refuse_headless(first_rows[header_row:], shape)
        names = first_rows[header_row]
        positions = match_columns(names, shape)
        refuse_rows_above(first_rows[:header_row], text.width, list(positions.values()))
        is_data = _data_rows(text.slice(header_row + 1), names)
        used = {role: text.to_series(column) for role, column in positions.items()}
        del text  # the largest sheet fits in a child's memory only once at a time
        numbers = book.load_sheet(0, header_row=None, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, *_ERRORS_OF_A_DAMAGED_FILE):
        raise corrupt("workbook") from None
    frame = pl.DataFrame(
        {
            role: _exact_text(used[role], numbers.to_series(column))
            for role, column in positions.items()
        }
    )
    frame = frame.slice(header_row + 1).filter(is_data)
    for role in shape.columns if archive.rows_merged else ():
        if frame[role].has_nulls():
            raise row_error(
                "merged_cells",
                f"The workbook has merged cells, and the column {quote(shape.columns[role])} has "
                "gaps that may lie under them. Unmerge the cells and give each row its value.",
                shape.columns[role],
                (frame[role].is_null().arg_true().head(ROWS_SHOWN) + 1).to_list(),
            )
    for role in shape.columns if archive.uncomputed else ():
        if frame[role].has_nulls() or (frame[role] == "0").all():
            raise data_error(
                "uncomputed_formulas",
                f"The workbook's formulas were never computed, and the column "
                f"{quote(shape.columns[role])} may hold some. Open and save it in a spreadsheet "
                "program, or write values in their place.",
                shape.columns[role],
            )
    notices = unused_counts(names, (names[column] for column in positions.values()))
    if len(book.sheet_names) > 1:
        detail = f"Only the first sheet, {quote(book.sheet_names[0])}, was read."
        notices.append(Notice("first_sheet_only", detail))
    table = Table("xlsx", lambda: slices(frame, frame.height, shape), notices)
    refuse_totals(table, last_row(frame, shape), shape)
    return without_copies(table, positions, shape)


def _first_sheet_as_text(book: fastexcel.ExcelReader) -> pl.DataFrame:
    sheet = book.load_sheet(0, header_row=None, dtypes="string")
    if sheet.visible != "visible":
        raise data_error(
            "hidden_sheet",
            f"The first sheet, {quote(sheet.name)}, is hidden. Show or delete it, and put the "
            "table on the first sheet.",
        )
    text = sheet.to_polars()
    if text.is_empty():
        raise no_rows()
    return text


def _header_row(first_rows: list[list[str]], shape: Shape) -> int:
    """The position of the first row that names all of the spec's columns, or of the closest."""

    def likeness(position: int) -> tuple[int, int]:
        return count_found(first_rows[position], shape), sum(map(bool, first_rows[position]))

    complete = (position for position, row in enumerate(first_rows) if has_all(row, shape))
    return next(complete, max(range(len(first_rows)), key=likeness))


def _exact_text(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """A column's cells as text, given the column read once as text and once as numbers.

    Read as text, a number is rounded to nine decimals. Read as a number, the text `01` becomes 1.
    So the text is kept, except where rounding has changed its value.
    """
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return as_text(numbers, "").zip_with(rounded & numbers.is_finite(), text)


def _data_rows(cells: pl.DataFrame, names: list[str]) -> pl.Series:
    """Which rows hold data, as opposed to being empty or repeating the header `names`."""
    header = [loose(name) for name in names]
    normalized = pl.all().fill_null("").str.strip_chars().str.to_lowercase()
    # Polars finds the few rows that could be fillers, and only those are checked one by one.
    filler_values = {"", *header, *(name.strip().lower() for name in names)}
    keep = ~cells.select(pl.all_horizontal(normalized.is_in(filler_values))).to_series()
    doubtful = (~keep).arg_true().to_list()
    data_after_all, fillers = [], 0
    for position, row in zip(doubtful, cells.filter(~keep).iter_rows(), strict=True):
        if is_filler([cell or "" for cell in row], header, position + 1 - fillers):
            fillers += 1
        else:
            data_after_all.append(position)
    return keep.scatter(data_after_all, True) if data_after_all else keep
