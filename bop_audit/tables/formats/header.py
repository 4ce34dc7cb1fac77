"""Find a table's header and separator, and tell its rows from titles and fillers."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from bop_audit.errors import Invalid, UnknownFormat, data_error
from bop_audit.tables.columns import count_found, has_all, loose
from bop_audit.tables.faults import listing, no_rows, row_error
from bop_audit.tally.shape import Shape

SEPARATORS = ",;\t|"
TITLE_LINES = 100
HEADER_BYTES = 2**20  # for the header together with the titles above it
# Excel lets a file name its separator in a line such as `sep=;`.
_SEPARATOR_LINE = re.compile(r'"?sep=([,;\t|])"?[,;\t| ]*\r?\n?', re.IGNORECASE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1a]")
_NUMBER = re.compile(r"\s*[+-]?[0-9.,]+\s*")


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    first_line: int
    end_line: int  # the line after the header, which spans several if a name has a line break


def find_header(lines: Sequence[str], shape: Shape) -> Header:
    """The first line that names all of the spec's columns.

    If there is none, the closest line is returned, so that the error can say what it lacks.
    """
    candidates = []
    for candidate in _candidates(lines, SEPARATORS):
        if has_all(candidate.names, shape):
            return candidate
        candidates.append(candidate)
    # Titles and values have spaces too, so those separate fields only if nothing else does.
    for candidate in _candidates(lines, " "):
        if has_all(candidate.names, shape):
            return candidate
        if count_found(candidate.names, shape) > 1:
            candidates.append(candidate)
    if not candidates:
        raise no_rows()
    best = max(candidates, key=lambda header: (count_found(header.names, shape), len(header.names)))
    looks_binary = any(_CONTROL_CHARACTER.search(line) for line in lines)
    found = count_found(best.names, shape)
    # Binary data can hold one of the spec's names by chance, so one name is not enough there.
    if (looks_binary and found < 2) or (len(best.names) < 2 and found == 0):
        raise unknown_format("The file is in no known format")
    return best


def refuse_headless(rows: Sequence[Sequence[str]], shape: Shape) -> None:
    """Refuse a table whose would-be header, the first of these rows, looks like those below it."""
    first, *below = rows
    if count_found(first, shape):
        return
    like_data = [
        _NUMBER.fullmatch(value) or any(value in row[at : at + 1] for row in below)
        for at, value in enumerate(first[:1000])
        if value.strip()
    ]
    if 2 * sum(map(bool, like_data)) > len(like_data):
        raise data_error(
            "missing_column",
            f"The header is missing: the table starts with {listing(first)}, which look like "
            "data. Add a first line that names each column, among them "
            f"{listing(dict.fromkeys(shape.columns.values()))}.",
            shape.columns["group0"],
        )


def has_row_names(header: Header, lines: Sequence[str]) -> bool:
    """Whether each row starts with a name that has no field in the header, as in R's `write.table`.

    A separator at the end of each row, or a name left out of the header, also makes the rows one
    field longer, and to take that for row names would shift every column. So this asks for all that
    R does: the header and the row names are in quotes, and no row name repeats.
    """
    top = lines[header.first_line]
    data = [line for line in lines[header.end_line :] if line.strip() and line != top]
    if top.rstrip("\r\n") != header.separator.join(f'"{name}"' for name in header.names):
        return False
    rows = list(csv.reader(data, delimiter=header.separator, skipinitialspace=True))
    rows = rows[:-1] or rows  # the last may go on beyond these lines
    return (
        all(len(row) == len(header.names) + 1 for row in rows)
        and any(row[-1] for row in rows)
        and data[0].startswith('"')
        and len({row[0] for row in rows}) == len(rows)
    )


def header_too_long() -> Invalid:
    return data_error(
        "header_too_long",
        f"The header, with any lines above it, is over the limit of {HEADER_BYTES:,} bytes. Leave "
        "out the columns that the audit does not use, or send Parquet.",
    )


def unknown_format(cause: str) -> UnknownFormat:
    return UnknownFormat(
        "unknown_format",
        f"{cause}. Send CSV (split by commas, semicolons, tabs, bars or spaces), Parquet, "
        "Arrow IPC, JSON, JSON Lines, xlsx or a tally file.",
    )


def split_fields(lines: Sequence[str], separator: str) -> tuple[list[str], int]:
    """The first record of these lines, and how many lines it takes."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return lines[0].rstrip("\r\n").split(separator), 1


def refuse_rows_above(above: Sequence[Sequence[str]], width: int, used: Sequence[int]) -> None:
    """Refuse lines above the header that look like data, as they do after a file was sorted.

    Titles are skipped, but rows must not be. `width` is the header's number of fields, and `used`
    holds the positions of the spec's columns.
    """
    complete = [
        row for row in above if len(row) == width and all(row[column].strip() for column in used)
    ]
    if len(complete) > 1 or any(
        _NUMBER.fullmatch(row[column]) for row in complete for column in used
    ):
        raise data_error(
            "rows_above_header",
            "Lines above the header look like data. Move the header to the top, or delete them.",
        )


def is_filler(fields: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a line is empty, ends a Markdown block or repeats the header `names`."""
    if not "".join(fields).strip() or list(fields) == ["```"]:
        return True
    return list(map(loose, fields)) == list(map(loose, names))


def possible_fillers(cells: pl.DataFrame, names: Sequence[str]) -> list[int]:
    """The positions of the rows in which each cell is empty or is one of the header's `names`."""
    words = ["", *map(loose, names), *(name.strip().lower() for name in names)]
    rows = pl.int_range(cells.height, eager=True)
    for column in cells:
        values = column.gather(rows) if len(rows) < cells.height else column
        found = values.unique()
        plain = found.str.strip_chars_start("\ufeff").str.strip_chars().str.to_lowercase()
        rows = rows.filter(values.is_in(found.filter(plain.is_in(words)).implode()))
        if rows.is_empty():
            break
    return rows.to_list()


def data_rows(cells: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    """Which rows hold data, as opposed to being fillers. An empty cell must be the empty text."""
    is_data = np.ones(cells.height, dtype=bool)
    doubtful = possible_fillers(cells, names)
    for at, row in zip(doubtful, cells[doubtful].iter_rows(), strict=False):
        if is_filler(row, names):
            is_data[at] = False
        elif sorted(map(loose, row)) == sorted(map(loose, names)):
            raise row_error(
                "columns_reordered",
                "The header comes again with its columns in another order. Give every part of the "
                "file the same order, or add the parts with `bop-audit tally`.",
                None,
                [int(is_data[:at].sum()) + 1],
            )
    return pl.Series(is_data)


def _candidates(lines: Sequence[str], separators: str) -> Iterator[Header]:
    """Each of the first lines, split by each separator that the file might use."""
    for start, line in enumerate(lines[:TITLE_LINES]):
        if declared := _SEPARATOR_LINE.fullmatch(line):
            separators = declared[1]
        elif line.strip():
            for separator in separators:
                names, line_count = split_fields(lines[start : start + TITLE_LINES], separator)
                yield Header(names, separator, start, start + line_count)
