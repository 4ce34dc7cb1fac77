"""CSV and its kin.

Polars is fast but lenient, so it gets only blocks whose every line is shown to be regular.
Python's strict reader takes the others, and names the row that is wrong.
"""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

import polars as pl

from bop_audit.errors import Invalid
from bop_audit.tables.columns import loose, match_columns, unused_counts
from bop_audit.tables.faults import row_error
from bop_audit.tables.formats.copies import without_copies
from bop_audit.tables.formats.field_counts import count_regular_lines
from bop_audit.tables.formats.header import (
    HEADER_BYTES,
    TITLE_LINES,
    find_header,
    has_row_names,
    header_too_long,
    is_filler,
    refuse_headless,
    refuse_rows_above,
    split_fields,
)
from bop_audit.tables.formats.text import LONGEST_LINE, Text
from bop_audit.tables.formats.totals import refuse_totals
from bop_audit.tables.table import Batch, Table, height_of
from bop_audit.tally.shape import Shape
from bop_audit.threads import in_threads

_TAIL_BYTES = 2**16
_SMALL = 2**18  # below this, Python is quicker than Polars' cost per call
_STRICT_ROWS = 200_000
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    positions: dict[str, int]
    row_names: bool  # if so, `names` starts with an empty one that the file's header lacks


def open_delimited(text: Text, shape: Shape) -> Table:
    csv.field_size_limit(LONGEST_LINE)  # a column that is never used may hold long documents
    head = text.head(HEADER_BYTES + 1)
    raw = [line[0] for line in islice(_LINE.finditer(head), 2 * TITLE_LINES)]
    lines = [decode_leniently(line) for line in raw]
    header = find_header(lines, shape)
    top = b"".join(raw[: header.end_line])
    if len(top) > HEADER_BYTES:
        raise header_too_long()
    split = [split_fields([line], header.separator)[0] for line in lines[: header.end_line + 20]]
    refuse_headless([header.names, *split[header.end_line :]], shape)
    row_names = has_row_names(header, lines)
    names = ["", *header.names] if row_names else header.names
    positions = {role: at + row_names for role, at in match_columns(header.names, shape).items()}
    refuse_rows_above(split[: header.first_line], len(names), list(positions.values()))
    text.to_utf8(top)
    layout = Layout(header.separator, names, positions, row_names)

    def batches(may_count: bool = False) -> Iterator[Batch]:
        rows_before = 0
        blocks = in_threads(
            text.blocks(len(top)), _Blocks(layout, may_count, _numbers(shape, layout)).read
        )
        for block, done, frame in blocks:
            more = (later for later, _, _ in blocks)
            for rows in (
                _read_strictly(block, more, layout, rows_before) if frame is None else [frame]
            ):
                rows_before += height_of(rows, shape)
                yield Batch(rows, done)

    notices = unused_counts(names, (names[at] for at in positions.values()))
    table = Table("csv", batches, notices, header.separator, text, lambda: batches(may_count=True))
    if last := _last_row(text, layout):
        refuse_totals(table, last, shape)
    return without_copies(table, positions, shape)


def _last_row(text: Text, layout: Layout) -> dict[str, str] | None:
    tail = text.tail(_TAIL_BYTES).rstrip(b"\r\n\x1a")
    for line in islice(reversed(tail.splitlines()), TITLE_LINES):
        fields = split_fields([decode_leniently(line) + "\n"], layout.separator)[0]
        if len(fields) == len(layout.names) and "".join(fields).strip():
            return {role: fields[at] for role, at in layout.positions.items()}
    return None


@dataclass
class _Blocks:
    layout: Layout
    may_count: bool
    numbers: set[str]  # roles that must hold numbers, and may be read as such
    floats: frozenset[str] = frozenset()  # those that are, since they have shown a decimal point
    lines_repeat: bool = True

    def read(self, block: bytes) -> pl.DataFrame | None:
        """The block's rows, or None unless all of its lines are regular."""
        # Without ids or scores few lines differ, and only those need splitting and checking.
        if self.may_count and self.lines_repeat:
            lines, count = _count_lines(block)
            self.lines_repeat = 4 * len(count) < count.sum()
            frame = _read_regular(lines + b"\n", self.layout)
            if frame is not None and frame.height == len(count):
                return frame.hstack([count])
        ended = block if block.endswith(b"\n") else block + b"\n"
        if floats := self.floats:
            if (frame := _read_regular(ended, self.layout, floats=floats)) is not None:
                return frame
            self.numbers, self.floats = set(), frozenset()  # such as for `NA`, which needs text
        frame = _read_regular(ended, self.layout, count=self.may_count)
        if frame is not None and len(block) > _SMALL:
            self.floats = frozenset(role for role in self.numbers if _proves_point(frame[role]))
        return frame


def _numbers(shape: Shape, layout: Layout) -> set[str]:
    roles = {role for role in shape.columns if role in shape.numbered_keys or role == "weight"}
    as_text = {at for role, at in layout.positions.items() if role not in roles}
    return {role for role in roles if layout.positions[role] not in as_text}


def _proves_point(values: pl.Series) -> bool:
    """Counting settles the decimal mark from such a value, and needs no more text after it."""
    return values.head(1000).str.contains(r"^-?(0\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))$").any()


def _count_lines(block: bytes) -> tuple[bytes, pl.Series]:
    """The distinct lines, and how often each occurs."""
    if len(block) < _SMALL:
        tallied = Counter(block.splitlines())
        return b"\n".join(tallied), pl.Series("count", list(tallied.values()), pl.Int64)
    lines = pl.scan_lines(b"\n" + block, name="line").slice(1)
    counted = lines.group_by("line").len("count").collect(engine="streaming")
    return counted["line"].str.join("\n").item().encode(), counted["count"]


def decode_leniently(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("windows-1252", "replace")


def _read_regular(
    block: bytes, layout: Layout, *, count: bool = False, floats: Collection[str] = ()
) -> pl.DataFrame | None:
    # A run of spaces is one separator to the strict reader, and several to Polars.
    if layout.separator == " " and (b"  " in block or b"\n " in block or block.startswith(b" ")):
        return None
    lines = count_regular_lines(block, layout.separator, len(layout.names))
    if not lines:
        return None
    names = [f"c{at}" for at in range(len(layout.names))]
    # A header of our own also keeps Polars from taking a first value for a gzip mark.
    rows = pl.scan_csv(
        b"%b\n%b" % (layout.separator.join(names).encode(), block),
        separator=layout.separator,
        schema=dict.fromkeys(names, pl.String)
        | {names[layout.positions[role]]: pl.Float64 for role in floats},
    ).select(**{role: names[at] for role, at in layout.positions.items()})
    try:
        frame = (rows.group_by(list(layout.positions)).len("count") if count else rows).collect()
    except pl.exceptions.PolarsError:
        return None
    height = frame["count"].sum() if count else frame.height
    return None if height != lines or _may_have_filler(frame, layout) else frame


def _may_have_filler(frame: pl.DataFrame, layout: Layout) -> bool:
    """Could a line be empty or a header? Such a line would show in every column."""
    header = {"", *map(loose, layout.names)}
    for role in sorted(
        layout.positions, key=lambda role: (frame[role].dtype != pl.Float64, role != "label")
    ):
        values = frame[role]
        if values.dtype == pl.Float64:
            found = values.has_nulls()
        elif len(values := values.unique() if len(values) > 1000 else values) <= 1000:
            found = any(loose(value or "") in header for value in set(values.to_list()))
        else:
            plain = values.fill_null("").str.strip_chars_start("\ufeff").str.strip_chars()
            names = header | {name.strip().lower() for name in layout.names}
            found = plain.str.to_lowercase().is_in(names).any()
        if not found:
            return False
    return True


def _read_strictly(
    block: bytes, more: Iterator[bytes], layout: Layout, rows_before: int
) -> Iterator[pl.DataFrame]:
    pending = deque(io.StringIO(block.decode(), newline=""))

    def lines() -> Iterator[str]:
        while pending:
            line = pending.popleft()
            # Joining files leaves a byte order mark before a repeated header's first quote.
            yield line[1:] if line.startswith('\ufeff"') else line
            if not pending:  # asked for more at the block's end: a quoted field goes on
                pending.extend(io.StringIO(next(more, b"").decode(), newline=""))

    header, width = [loose(name) for name in layout.names[layout.row_names :]], len(layout.names)
    pick, schema = (
        itemgetter(*layout.positions.values()),
        dict.fromkeys(layout.positions, pl.String),
    )
    rows: list[tuple[str, ...]] = []
    row = rows_before + 1
    # If each line is a whole row by itself, a quote that joins lines is likelier plain text.
    unquoted = all(line.count(layout.separator) == width - 1 for line in pending if line.strip())
    reader = csv.reader(lines(), delimiter=layout.separator, skipinitialspace=True, strict=True)
    try:
        for records, fields in enumerate(reader, 1):
            if unquoted and reader.line_num > records:
                raise row_error(
                    "bad_quotes",
                    "A quote opens a value that takes in the lines below, yet each of those looks "
                    "like a row. Export the file with quoting on, or as Parquet.",
                    None,
                    [row],
                )
            if not is_filler(fields, header, row):
                if len(fields) != width:
                    raise _ragged(len(fields), layout, row)
                rows.append(pick(fields))
                row += 1
            if len(rows) == _STRICT_ROWS:
                yield pl.DataFrame(rows, schema, orient="row")
                rows = []
            if not pending:
                break
    except csv.Error:
        raise row_error(
            "bad_quotes",
            "A quoted value is never closed, or text follows its closing quote. Write a quote "
            'inside a value twice, as in "5"" disk" (in Spark, set `escape` to a quote), and '
            "check that the file is complete.",
            None,
            [row],
        ) from None
    yield pl.DataFrame(rows, schema, orient="row")


def _ragged(fields: int, layout: Layout, row: int) -> Invalid:
    width = len(layout.names)
    expected = "the rows above have" if layout.row_names else "the header has"
    fix = (
        "Put values that hold the separator in quotes, delete notes below the table, and check "
        "that the file is complete."
    )
    if row == 1 and fields == width + 1:
        fix += (
            " If each row starts with a row name or ends in a separator, give the header a field "
            "for it too (in R, set `row.names = FALSE`)."
        )
    elif layout.separator == " ":
        fix += ' Between spaces, write an empty value as "".'
    detail = f"A line has {fields} field{'s' * (fields != 1)} where {expected} {width}. {fix}"
    return row_error("ragged_line", detail, None, [row])
