"""Find a table's header and separator. The header may have lines of titles above it."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bop_audit.errors import UnknownFormat, data_error
from bop_audit.tables.columns import count_found, has_all, loose
from bop_audit.tables.faults import no_rows, row_error
from bop_audit.tally.shape import Shape

SEPARATORS = ",;\t|"
TITLE_LINES = 100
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
    for candidate in _candidates(lines):
        if has_all(candidate.names, shape):
            return candidate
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


def unknown_format(cause: str) -> UnknownFormat:
    return UnknownFormat(
        "unknown_format",
        f"{cause}. Send CSV (split by commas, semicolons, tabs or bars), Parquet, Arrow IPC, "
        "JSON, JSON Lines, xlsx or a tally file.",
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


def is_filler(fields: Sequence[str], header: Sequence[str], row: int) -> bool:
    """Whether a line is empty or repeats the header. `header` holds the names after `loose`."""
    if not "".join(fields).strip():
        return True
    if len(fields) != len(header) or loose(fields[-1]) not in header:
        return False
    names = [loose(field) for field in fields]
    if names != header and sorted(names) == sorted(header):
        raise row_error(
            "columns_reordered",
            "The header comes again with its columns in another order. Give every part of the "
            "file the same order, or add the parts with `bop-audit tally`.",
            None,
            [row],
        )
    return names == header


def _candidates(lines: Sequence[str]) -> Iterator[Header]:
    """Each of the first lines, split by each separator that the file might use."""
    separators = SEPARATORS
    for start, line in enumerate(lines[:TITLE_LINES]):
        if declared := _SEPARATOR_LINE.fullmatch(line):
            separators = declared[1]
        elif line.strip():
            for separator in separators:
                names, line_count = split_fields(lines[start : start + TITLE_LINES], separator)
                yield Header(names, separator, start, start + line_count)
