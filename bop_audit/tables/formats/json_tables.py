"""Tables in JSON: an object of columns, a list of records or of rows, or a record on each line."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import polars as pl

from bop_audit.errors import Invalid
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.columns import (
    copies_in,
    count_found,
    has_all,
    loose,
    match_columns,
    repeated_column,
    unused_counts,
)
from bop_audit.tables.faults import no_rows, quote, row_error
from bop_audit.tables.formats import json_text
from bop_audit.tables.formats.copies import without_copies
from bop_audit.tables.formats.json_text import (
    array_pieces,
    check_depth,
    refuse_repeated_keys,
    split_object,
)
from bop_audit.tables.formats.memory import table_of_columns
from bop_audit.tables.formats.text import Text
from bop_audit.tables.table import Batch, Table
from bop_audit.tables.values import as_text, series_of
from bop_audit.tally.shape import Shape

# Some records, their text, and the share of the table read so far.
Pieces = Callable[[], Iterator[tuple[list[Any], bytes, float]]]
_MOST_NAMES = 100_000
# The members in which pandas' `table` layout and MLflow's scoring requests keep the table.
_ENVELOPES = ("data", "dataframe_split", "dataframe_records")


def open_document(document: msgspec.Raw, shape: Shape) -> Table:
    """`document` has been checked for syntax and depth."""
    opening = bytes(memoryview(document)[:1])
    if opening == b"{":
        return _open_object(split_object(document), shape)
    if opening != b"[":
        raise _not_a_table("The data is neither an object nor a list")
    text = bytes(document)

    def pieces() -> Iterator[tuple[list[Any], bytes, float]]:
        read = 0
        for records, piece in array_pieces(text, b"}"):
            read += len(piece)
            yield records, piece, min(1, read / len(text))

    return _open_records("json", pieces, shape)


def open_lines(text: Text, shape: Shape, limits: InputLimits) -> Table:
    decoder = msgspec.json.Decoder()

    def pieces() -> Iterator[tuple[list[Any], bytes, float]]:
        rows_before = 0
        for block, done in text.blocks(size=json_text.PIECE_BYTES):
            check_depth(block, limits)
            lines = [line for line in block.splitlines() if line.strip()]
            records = []
            try:
                for line in lines:
                    records.append(decoder.decode(line))
            except json_text.MALFORMED as error:
                raise row_error(
                    "corrupt_file",
                    f"A line is not valid JSON: {json_text.describe_syntax(error)}",
                    None,
                    [rows_before + len(records) + 1],
                ) from None
            rows_before += len(records)
            yield records, b"[%b]" % b",".join(lines), done

    table = _open_records("jsonl", pieces, shape)
    table.text = text
    return table


def _open_object(members: dict[str, msgspec.Raw], shape: Shape) -> Table:
    if has_all(members, shape):
        return _open_columns(members, shape)
    if _starts(members.get("columns"), rb"\[") and _starts(members.get("data"), rb"\[\s*[\[\]]"):
        return _open_rows(msgspec.json.decode(members["columns"]), bytes(members["data"]), shape)
    inner = [members[name] for name in _ENVELOPES if _starts(members.get(name), rb"\{|\[\s*[{\]]")]
    if len(inner) == 1 and not count_found(members, shape):
        return open_document(inner[0], shape)
    return _open_columns(members, shape)


def _starts(value: msgspec.Raw | None, pattern: bytes) -> bool:
    return value is not None and re.match(pattern, memoryview(value)) is not None


def _open_rows(header: list[Any], text: bytes, shape: Shape) -> Table:
    """pandas' `split` layout, which has the names once and then a list for each row."""
    names = [str(name) for name in header]
    positions = match_columns(names, shape)

    def batches() -> Iterator[Batch]:
        rows_before = read = 0
        for rows, piece in array_pieces(text, b"]"):
            for number, row in enumerate(rows, rows_before + 1):
                if not isinstance(row, list) or len(row) != len(names):
                    raise row_error(
                        "ragged_line",
                        f"A row of `data` is not a list of {len(names)} values, one for each of "
                        "the `columns`. Give null for a value that is missing.",
                        None,
                        [number],
                    )
            columns = {
                role: series_of([row[at] for row in rows], names[at], rows_before)
                for role, at in positions.items()
            }
            rows_before, read = rows_before + len(rows), read + len(piece)
            yield Batch(pl.DataFrame(columns), min(1, read / len(text)))

    notices = unused_counts(names, (names[at] for at in positions.values()))
    return without_copies(Table("json", batches, notices), positions, shape)


def _open_columns(members: dict[str, msgspec.Raw], shape: Shape) -> Table:
    names = list(members)
    positions = match_columns(names, shape)
    columns: dict[int, pl.Series] = {}
    index: list[str] | None = None
    for at in dict.fromkeys(positions.values()):
        name = names[at]
        text = bytes(members[name])
        if text.startswith(b"{") and (index is not None or not columns):
            # pandas writes each column as an object, keyed by the row's index.
            refuse_repeated_keys(text)
            cells = msgspec.json.decode(text)
            index = list(cells) if index is None else index
            if cells.keys() != set(index):
                raise _not_a_table(f"The column {quote(name)} has other rows than the first", name)
            columns[at] = series_of([cells[row] for row in index], name, 0)
        elif text.startswith(b"[") and index is None:
            columns[at] = _read_column(text, name)
        else:
            raise _not_a_table(f"The column {quote(name)} is not a list", name)
    return table_of_columns("json", names, positions, columns, shape)


def _read_column(text: bytes, name: str) -> pl.Series:
    parts: list[pl.Series] = []
    for values, _ in array_pieces(text, b","):
        parts.append(series_of(values, name, sum(map(len, parts))))
    if len({part.dtype for part in parts}) > 1:
        parts = [as_text(part, name) for part in parts]
    return parts[0] if len(parts) == 1 else pl.concat(parts)


def _open_records(format: str, pieces: Pieces, shape: Shape) -> Table:
    # Writers leave out null members, so a column may first appear far down.
    found: dict[str, None] = {}
    rows = 0
    for records, _, done in pieces():
        found |= dict.fromkeys(sorted(_keys(records, rows)))
        rows += len(records)
        if has_all(found, shape) or len(found) > _MOST_NAMES or done == 1:
            break
    if not rows:
        raise no_rows()
    names = list(found)
    chosen = {role: names[at] for role, at in match_columns(names, shape).items()}
    # Records need not share their keys, so two spellings of one are not copies of a column.
    for copy, role in copies_in(chosen).items():
        raise repeated_column(shape.columns[role], [chosen[role], chosen[copy]])

    def batches() -> Iterator[Batch]:
        rows_before = 0
        for records, text, done in pieces():
            keys = _keys(records, rows_before)
            # Every key has a colon, so with no colon to spare no key was overwritten.
            if text.count(b":") != sum(map(len, records)):
                refuse_repeated_keys(text)
            _refuse_respelled(records, keys, set(chosen.values()), rows_before)
            fresh = unused_counts(keys, chosen.values())
            table.notices = list(dict.fromkeys([*table.notices, *fresh]))[:2]
            columns = {
                role: series_of([record.get(name) for record in records], name, rows_before)
                for role, name in chosen.items()
            }
            rows_before += len(records)
            yield Batch(pl.DataFrame(columns), done)

    table = Table(format, batches)
    return table


def _keys(records: list[Any], rows_before: int) -> set[str]:
    if set(map(type, records)) - {dict}:
        at = next(at for at, record in enumerate(records) if not isinstance(record, dict))
        raise _not_a_table("A record is not an object", None, rows_before + at + 1)
    return set().union(*records)


def _refuse_respelled(records: list[Any], keys: set[str], used: set[str], rows_before: int) -> None:
    """A record with `Sex` in place of `sex` must not pass for one with no value."""
    wanted = {loose(name): name for name in used}
    for key in keys - used:
        name = wanted.get(loose(key))
        for at, record in enumerate(records if name is not None else ()):
            if key in record and name not in record:
                raise row_error(
                    "duplicate_column",
                    f"Records call one column both {quote(name)} and {quote(key)}: use one name.",
                    name,
                    [rows_before + at + 1],
                )


def _not_a_table(cause: str, column: str | None = None, *rows: int) -> Invalid:
    return row_error(
        "invalid_table",
        f'{cause}. Send columns, as in {{"sex": ["F", "M"]}}, or records, as in [{{"sex": "F"}}].',
        column,
        rows,
    )
