"""The sheet of an xlsx workbook that has the spec's columns."""

import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import fastexcel
import polars as pl

from bop_audit.errors import Invalid, TooLarge, data_error, too_large
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.columns import count_found, has_all, match_columns, unused_counts
from bop_audit.tables.faults import ROWS_SHOWN, corrupt, listing, no_rows, quote, row_error
from bop_audit.tables.formats import header
from bop_audit.tables.table import Table, slices
from bop_audit.tables.values import as_text
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import Shape

_EXPANSION = 10  # a sheet's XML is about this many times larger than its compressed form
_MOST_CELLS = 2**24
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
_MERGED_ROWS = re.compile(rb'mergeCell ref="[A-Z]+([0-9]+):[A-Z]+(?!\1")[0-9]')


@dataclass(frozen=True)
class _Sheet:
    name: str
    is_hidden: bool
    cells: pl.DataFrame  # as text
    top: list[tuple[str, ...]]  # the first rows
    header_row: int

    @property
    def names(self) -> tuple[str, ...]:
        return self.top[self.header_row]


def open_workbook(path: Path, shape: Shape, limits: InputLimits) -> Table:
    if path.stat().st_size > limits.max_document_bytes:
        raise too_large("The workbook", limits.max_document_bytes)
    try:
        rows_merged, uncomputed = _inspect(path, limits)
        book = fastexcel.read_excel(path.read_bytes())
        sheet = _choose([_load(book, name, shape) for name in book.sheet_names], shape)
        title, start, names = sheet.name, sheet.header_row + 1, sheet.names
        header.refuse_headless(sheet.top[start - 1 :], shape)
        positions = match_columns(names, shape)
        header.refuse_rows_above(sheet.top[: start - 1], len(names), list(positions.values()))
        is_data = header.data_rows(sheet.cells.slice(start), names)
        used = {role: sheet.cells.to_series(at) for role, at in positions.items()}
        del sheet  # the largest sheet fits in a child's memory only once at a time
        numbers = book.load_sheet(title, header_row=None, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, *_DAMAGE) as error:
        if "Unsupported cell error" in str(error):
            detail = "A cell holds an error such as #SPILL! or #CALC!. Clear it, or save as CSV."
            raise data_error("unsupported_type", detail) from None
        raise corrupt("workbook") from None
    exact = {role: _exact_text(used[role], numbers.to_series(at)) for role, at in positions.items()}
    frame = pl.DataFrame(exact).slice(start).filter(is_data)
    for role, column in shape.columns.items():
        if rows_merged and frame[role].has_nulls():
            raise row_error(
                "merged_cells",
                f"The workbook has merged cells, and the column {quote(column)} has empty cells "
                "that may lie under them. Unmerge the cells and give each row its value.",
                column,
                (frame[role].is_null().arg_true().head(ROWS_SHOWN) + 1).to_list(),
            )
        if uncomputed and (frame[role].has_nulls() or (frame[role] == "0").all()):
            raise data_error(
                "uncomputed_formulas",
                f"The workbook's formulas were never computed, and the column {quote(column)} may "
                "hold some. Open and save it in a spreadsheet program, or write values instead.",
                column,
            )
    notices = unused_counts(names, (names[at] for at in positions.values()))
    if len(book.sheet_names) > 1:
        notices.append(Notice("first_sheet_only", f"Only the sheet {quote(title)} was read."))
    return Table("xlsx", lambda: slices(frame, shape), notices)


def _inspect(path: Path, limits: InputLimits) -> tuple[bool, bool]:
    """What fastexcel does not tell: whether rows are merged, and whether formulas lack values."""
    merged = has_formulas = never_computed = False
    most_bytes = min(limits.max_upload_bytes, _EXPANSION * limits.max_document_bytes)
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise header.unknown_format("The file is a zip archive but no xlsx workbook; unpack it")
        if sum(entry.file_size for entry in archive.infolist()) > most_bytes:
            raise too_large("Once expanded, the workbook", most_bytes)
        for xml in map(archive.read, archive.infolist()):
            merged |= _MERGED_ROWS.search(xml) is not None
            has_formulas |= b"</f>" in xml
            # Libraries that write formulas leave them empty or 0, and set this flag.
            never_computed |= re.search(rb'fullCalcOnLoad="(1|true)', xml) is not None
            _refuse_far_cells(xml)
    return merged, has_formulas and never_computed


def _refuse_far_cells(xml: bytes) -> None:
    """fastexcel lays a sheet out in full, and ends the process if one far cell makes that fail."""
    width = 0
    letters = {found[1] for found in re.finditer(rb'c r="([A-Z]+)', xml)}
    for letter in max(letters, key=lambda name: (len(name), name), default=b""):
        width = 26 * width + letter - ord("A") + 1
    last = re.match(rb'c r="[A-Z]+([0-9]{1,20})', memoryview(xml)[xml.rfind(b'c r="') :])
    if last and width * int(last[1]) > _MOST_CELLS:
        raise TooLarge(
            "too_large",
            f"A sheet spans over {_MOST_CELLS:,} cells. Delete stray cells far from the table, or "
            "save it as CSV or Parquet.",
        )


def _load(book: fastexcel.ExcelReader, name: str, shape: Shape) -> _Sheet:
    """The header is the first row that names all of the spec's columns, or else the closest."""
    sheet = book.load_sheet(name, header_row=None, dtypes="string")
    cells = sheet.to_polars().fill_null("")
    top = cells.head(header.TITLE_LINES).rows()
    likeness = [(count_found(row, shape), sum(map(bool, row))) for row in top] or [(0, 0)]
    complete = (at for at, row in enumerate(top) if has_all(row, shape))
    header_row = next(complete, likeness.index(max(likeness)))
    return _Sheet(name, sheet.visible != "visible", cells, top, header_row)


def _choose(sheets: list[_Sheet], shape: Shape) -> _Sheet:
    """The one sheet that has the columns; or else the closest, to say what it lacks."""
    if not (sheets := [sheet for sheet in sheets if sheet.top]):
        raise no_rows()
    complete = [sheet for sheet in sheets if has_all(sheet.names, shape)]
    if complete and complete[0].is_hidden:
        raise data_error(
            "hidden_sheet",
            f"The sheet {quote(complete[0].name)} is hidden: show it to audit it, or delete it.",
        )
    if len(shown := [sheet.name for sheet in complete if not sheet.is_hidden]) > 1:
        raise data_error(
            "several_sheets",
            f"The sheets {listing(shown)} each have the columns. Save the rows to audit as a "
            "workbook of one sheet, or as CSV.",
        )
    closest = max(complete or sheets, key=lambda sheet: count_found(sheet.names, shape))
    if not complete and len(sheets) > 1:
        try:
            match_columns(closest.names, shape)
        except Invalid as error:
            titles = listing(sheet.name for sheet in sheets)
            detail = f"None of the sheets {titles} has every column. In {quote(closest.name)}: "
            raise Invalid(error.code, detail + error.detail, error.faults) from None
    return closest


def _exact_text(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """A column's cells as text, given the column read once as text and once as numbers.

    Read as text, a number is rounded to nine decimals. Read as a number, the text `01` becomes 1.
    So the text is kept, except where rounding has changed its value.
    """
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return as_text(numbers, "").zip_with(rounded & numbers.is_finite(), text.replace("", None))
