"""CSV and its kin.

Polars is fast but lenient, so it gets only blocks whose every line is shown to be regular.
Python's strict reader takes the others, and names the row that is wrong.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from app.tables.columns import loose, match_columns, unused_counts
from app.tables.faults import row_error
from app.tables.header import TITLE_LINES, find_header, is_filler, refuse_rows_above, split_fields
from app.tables.table import Batch, Table
from app.tables.text import LONGEST_LINE, Text
from app.tally.shape import Shape

_HEAD_BYTES = 2**20
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_QUOTED = re.compile(rb'"[^"]*"')
_QUOTE = ord('"')


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    positions: dict[str, int]


def open_delimited(text: Text, shape: Shape) -> Table:
    csv.field_size_limit(LONGEST_LINE)  # a column that is never used may hold long documents
    raw = [line[0] for line in islice(_LINE.finditer(text.head(_HEAD_BYTES)), 2 * TITLE_LINES)]
    lines = [_lenient(line) for line in raw]
    header = find_header(lines, shape)
    positions = match_columns(header.names, shape)
    above = [split_fields([line], header.separator)[0] for line in lines[: header.first_line]]
    refuse_rows_above(above, len(header.names), list(positions.values()))
    top = b"".join(raw[: header.end_line])
    text.to_utf8(top)
    layout = Layout(header.separator, header.names, positions)

    def batches() -> Iterator[Batch]:
        rows_before = 0
        blocks = text.blocks(len(top))
        for block, done in blocks:
            frame = _read_regular(block, layout)
            if frame is None:
                frame = _read_strictly(block, (more for more, _ in blocks), layout, rows_before)
            rows_before += frame.height
            yield Batch(frame, done)
        table.encoding = text.encoding

    notices = unused_counts(header.names, (header.names[at] for at in positions.values()))
    table = Table("csv", batches, notices, header.separator)
    return table


def _lenient(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("windows-1252", "replace")


def _read_regular(block: bytes, layout: Layout) -> pl.DataFrame | None:
    if not block.endswith(b"\n"):
        block += b"\n"
    lines = _count_regular_lines(block, layout.separator.encode(), len(layout.names))
    if not lines:
        return None
    names = [f"c{at}" for at in range(len(layout.names))]
    used = sorted(set(layout.positions.values()))
    try:
        # A header of our own also keeps Polars from taking a first value for a gzip mark.
        frame = pl.read_csv(
            layout.separator.join(names).encode() + b"\n" + block,
            separator=layout.separator,
            schema=dict.fromkeys(names, pl.String),
            columns=used,
        )
    except pl.exceptions.PolarsError:
        return None
    frame = pl.DataFrame({role: frame[names[at]] for role, at in layout.positions.items()})
    return None if frame.height != lines or _may_have_filler(frame, layout) else frame


def _count_regular_lines(block: bytes, separator: bytes, width: int) -> int:
    """The number of lines, if each has `width` fields, the same ending and tidy quotes; else 0."""
    marks = separator + b'\r\n"'
    skeleton = block.translate(None, bytes(byte for byte in range(256) if byte not in marks))
    if b'"' in skeleton:
        if not _quotes_enclose_fields(block, marks):
            return 0
        skeleton = _QUOTED.sub(b"", skeleton.replace(b'""', b""))
    ending = b"\r\n" if skeleton.endswith(b"\r\n") else b"\n"
    line = separator * (width - 1) + ending
    lines = len(skeleton) // len(line)
    if skeleton != line * lines:
        return 0
    if ending == b"\r\n":
        data = np.frombuffer(block, dtype=np.uint8)
        if ((data[:-1] == ending[0]) & (data[1:] != ending[1])).any():
            return 0
    return lines


def _quotes_enclose_fields(block: bytes, marks: bytes) -> bool:
    data = np.frombuffer(block, dtype=np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)
    is_mark = np.zeros(256, dtype=bool)
    is_mark[list(marks)] = True
    # The block ends in a line break, which also stands in for the byte before its first.
    opens, closes = data[quotes[0::2] - 1], data[quotes[1::2] + 1]
    return len(quotes) % 2 == 0 and bool(is_mark[opens].all() and is_mark[closes].all())


def _may_have_filler(frame: pl.DataFrame, layout: Layout) -> bool:
    """Could a line be empty or a header? Such a line would show in every column."""
    header = {"", *map(loose, layout.names)}
    roles = sorted(layout.positions, key=lambda role: (role != "label", role.startswith("group")))
    for role in roles:
        values = frame[role].unique()
        if len(values) <= 1000 and not any(loose(value or "") in header for value in values):
            return False
        plain = values.fill_null("").str.strip_chars_start("\ufeff").str.strip_chars()
        names = {"", *(name.strip().lower() for name in layout.names)}
        if len(values) > 1000 and not plain.str.to_lowercase().is_in(names | header).any():
            return False
    return True


def _read_strictly(
    block: bytes, more: Iterator[bytes], layout: Layout, rows_before: int
) -> pl.DataFrame:
    pending = deque(io.StringIO(block.decode(), newline=""))

    def lines() -> Iterator[str]:
        while pending:
            yield pending.popleft()
            if not pending:  # asked for more at the block's end: a quoted field goes on
                pending.extend(io.StringIO(next(more, b"").decode(), newline=""))

    header, width = [loose(name) for name in layout.names], len(layout.names)
    columns: dict[str, list[str]] = {role: [] for role in layout.positions}
    targets = [(columns[role].append, at) for role, at in layout.positions.items()]
    row = rows_before + 1
    try:
        for fields in csv.reader(
            lines(), delimiter=layout.separator, skipinitialspace=True, strict=True
        ):
            if not is_filler(fields, header, row):
                if len(fields) != width:
                    raise row_error(
                        "ragged_line",
                        f"A line has {len(fields)} field{'s' * (len(fields) != 1)} where the "
                        f"header has {width}. Put values that hold the separator in quotes, "
                        "delete notes below the table, and check that the file is complete.",
                        None,
                        [row],
                    )
                for append, at in targets:
                    append(fields[at])
                row += 1
            if not pending:
                break
    except csv.Error:
        raise row_error(
            "bad_quotes",
            "A quoted value is never closed, or text follows its closing quote. Write a quote "
            'inside a value twice, as in "5"" disk", and check that the file is complete.',
            None,
            [row],
        ) from None
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
