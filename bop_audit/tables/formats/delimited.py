"""CSV and its kin.

pyarrow splits the fields and counts them on every line. It lets a misplaced quote swallow the lines
below, so it is given only records whose quotes follow the grammar in `_well_quoted`.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import polars as pl
import pyarrow as pa
from pyarrow import csv

from bop_audit.errors import Invalid
from bop_audit.tables.columns import match_columns, unused_counts
from bop_audit.tables.faults import row_error
from bop_audit.tables.formats import header as headers
from bop_audit.tables.formats.text import LONGEST_LINE, Text
from bop_audit.tables.table import Batch, Table
from bop_audit.tally.shape import Shape
from bop_audit.threads import in_threads

_QUOTED = r'"(?:[^"]|"")*"'
_PADDING = " \ufeff"  # joining files leaves a byte order mark before a repeated header


@dataclass(frozen=True)
class _Layout:
    separator: str
    names: list[str]
    width: int  # one more than the names, if each row starts with a row name
    columns: dict[str, str]  # for each role, the name that pyarrow gives its column


def open_delimited(text: Text, shape: Shape) -> Table:
    head = io.StringIO(text.head(headers.HEADER_BYTES + 1), newline="")
    lines = list(islice(head, 2 * headers.TITLE_LINES))
    header = headers.find_header(lines, shape)
    top = sum(map(len, lines[: header.end_line]))
    if top > headers.HEADER_BYTES:
        raise headers.header_too_long()
    names, separator = header.names, header.separator
    split = [headers.split_fields([line], separator)[0] for line in lines[: header.end_line + 20]]
    headers.refuse_headless([names, *split[header.end_line :]], shape)
    positions, shift = match_columns(names, shape), headers.has_row_names(header, lines)
    used = {role: at + shift for role, at in positions.items()}
    headers.refuse_rows_above(split[: header.first_line], len(names) + shift, list(used.values()))
    layout = _Layout(separator, names, len(names) + shift, {r: str(at) for r, at in used.items()})

    def batches() -> Iterator[Batch]:
        blocks, rows_before = _records(text, top, separator), 0
        try:
            for _, done, frame in in_threads(blocks, partial(_read, layout)):
                rows_before += frame.height
                yield Batch(frame, done)
        except Invalid as error:  # a block numbers its rows from 1
            rows = [rows_before + row for fault in error.faults for row in fault.rows or ()]
            raise row_error(
                error.code, error.detail.partition(" See data row")[0], None, rows
            ) from None

    notices = unused_counts(names, (names[at] for at in positions.values()))
    return Table("csv", batches, notices, separator, text.encoding)


def _records(text: Text, skip: int, separator: str) -> Iterator[tuple[str | None, float]]:
    """Blocks of whole records, and None in place of the first record with a misplaced quote."""
    rest = ""
    for lines, done in text.blocks(skip):
        block = rest + lines + "\n" * (not lines.endswith(("\n", "\r")))
        whole = _well_quoted(block, separator) if '"' in block else block
        rest = block[len(whole) :]  # a quoted value may go on in the next block
        if whole:
            yield whole, done
        if len(rest) > LONGEST_LINE:
            break
    if rest:
        yield None, 1


def _well_quoted(block: str, separator: str) -> str:
    """The records at the block's start in which each opening quote is closed at a field's end."""
    mark = rf"\x{ord(separator):02x}"
    field = rf'[{_PADDING}]*(?:{_QUOTED}|[^"{_PADDING}{mark}\r\n][^{mark}\r\n]*)?'
    records = rf"\A(?:(?:{field}{mark})*{field}[\r\n])*"
    return str(pl.Series([block]).str.extract_all(records)[0][0])


def _read(layout: _Layout, block: str | None) -> pl.DataFrame:
    """The block's data rows, with a column for each role."""
    if block is None:
        raise row_error(
            "bad_quotes",
            "A quoted value is never closed, or text follows its closing quote. Write a quote "
            'inside a value twice, as in "5"" disk" (in Spark, set `escape` to a quote), and '
            "check that the file is complete.",
            None,
            [1],
        )
    has_quotes = '"' in block
    if layout.separator == " " or (has_quotes and (' "' in block or '\ufeff"' in block)):
        mark = rf"\x{ord(layout.separator):02x}"
        padded = rf"[{_PADDING}]*((?:{_QUOTED}|[^{mark}\r\n]*){mark}?)"
        block = str(pl.Series([block]).str.replace_all(padded, "$1").item())
    cells, ragged = _split(block, layout, list(dict.fromkeys(layout.columns.values())))
    if has_quotes and cells.height < max(block.count("\n"), block.count("\r")):
        _refuse_swallowed_rows(block, layout)
    if layout.width > 1 and headers.possible_fillers(cells, layout.names):
        cells, _ = _split(block, layout, [])  # the other columns show whether they are fillers
        cells = cells.filter(headers.data_rows(cells, layout.names))
    if ragged:
        raise _ragged(ragged, layout, cells.height + 1)
    return pl.DataFrame({role: cells[name] for role, name in layout.columns.items()})


def _split(block: str, layout: _Layout, wanted: list[str]) -> tuple[pl.DataFrame, int]:
    """The wanted columns, or all, down to the first ragged line; and that line's fields, or 0."""
    fillers, ragged, rows_above = 0, 0, None

    def judge(line: csv.InvalidRow) -> str:
        nonlocal fillers, ragged, rows_above
        if not ragged:
            fields, _ = headers.split_fields([line.text], layout.separator)
            if headers.is_filler(fields, layout.names):
                fillers += 1
            else:
                ragged, rows_above = line.actual_columns, line.number - 1 - fillers
        return "skip"

    data, names = block.encode(), [str(at) for at in range(layout.width)]
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        # In a table of one column, an empty line is an empty value.
        csv.ParseOptions(
            delimiter=layout.separator,
            ignore_empty_lines=layout.width > 1,
            invalid_row_handler=judge,
        ),
        csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.string()), include_columns=wanted
        ),
    )
    return pl.DataFrame(table.slice(0, rows_above)), ragged


def _refuse_swallowed_rows(block: str, layout: _Layout) -> None:
    """If each line is a whole row by itself, a quote that joins lines is likelier plain text."""
    lines = [line for line in re.split("[\r\n]+", block) if line.strip()]
    if layout.width == 1 or any(line.count(layout.separator) != layout.width - 1 for line in lines):
        return
    for row, line in enumerate(lines, 1):
        if line.count('"') % 2 and not _well_quoted(line + "\n", layout.separator):
            raise row_error(
                "bad_quotes",
                "A quote opens a value that takes in the lines below, yet each of those looks "
                "like a row. Export the file with quoting on, or as Parquet.",
                None,
                [row],
            )


def _ragged(fields: int, layout: _Layout, row: int) -> Invalid:
    expected = "the header has" if layout.width == len(layout.names) else "the rows above have"
    detail = (
        f"A line has {fields} field{'s' * (fields != 1)} where {expected} {layout.width}. Put "
        "values that hold the separator in quotes, delete notes below the table, and check that "
        "the file is complete."
    )
    if row == 1 and fields == layout.width + 1:
        detail += (
            " If each row starts with a row name or ends in a separator, give the header a field "
            "for it too (in R, set `row.names = FALSE`)."
        )
    elif layout.separator == " ":
        detail += ' Between spaces, write an empty value as "".'
    return row_error("ragged_line", detail, None, [row])
