"""Tables in JSON: an object of columns, a list of records or of rows, or a record on each line."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import polars as pl

from bop_audit.errors import Invalid, data_error, too_large
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables import columns, json_text
from bop_audit.tables.faults import no_rows, quote, row_error
from bop_audit.tables.formats.memory import table_of_columns
from bop_audit.tables.formats.text import LONGEST_LINE, Text
from bop_audit.tables.table import Batch, Table
from bop_audit.tables.values import series_of
from bop_audit.tally.shape import Shape

RECORDS_AT_ONCE = 2**16
_MOST_NAMES = 100_000
# The fields in which pandas' `table` layout and MLflow's scoring requests keep the table.
_ENVELOPES = ("data", "dataframe_split", "dataframe_records")
# Reads the text of each record from the top, some at a time, with the share read so far.
_Records = Callable[[], Iterator[tuple[Sequence[Any], float]]]


def open_file(text: Text, shape: Shape, limits: InputLimits) -> Table:
    if text.path.stat().st_size > limits.max_document_bytes:
        raise too_large("The JSON document", limits.max_document_bytes)
    document = text.whole().encode().strip()
    json_text.check_depth(document, limits)
    return replace(open_document(msgspec.Raw(document), shape), encoding=text.encoding)


def open_document(document: msgspec.Raw, shape: Shape) -> Table:
    """`document` has been checked for depth."""
    try:
        if _starts(document, rb"\{"):
            return _open_object(json_text.split_object(document), shape)
        if not _starts(document, rb"\["):
            raise _not_a_table("The data is neither an object nor a list")
        texts = msgspec.json.decode(document, type=list[msgspec.Raw])
    except json_text.MALFORMED as error:
        raise _bad_syntax("The data", error) from None

    def records() -> Iterator[tuple[Sequence[Any], float]]:
        for end in range(RECORDS_AT_ONCE, len(texts) + RECORDS_AT_ONCE, RECORDS_AT_ONCE):
            yield texts[end - RECORDS_AT_ONCE : end], min(1, end / len(texts))

    return _open_records("json", records, shape)


def open_lines(text: Text, shape: Shape, limits: InputLimits) -> Table:
    def records() -> Iterator[tuple[Sequence[Any], float]]:
        for block, done in text.blocks():
            json_text.check_depth(lines := block.encode(), limits)
            yield list(filter(bytes.strip, lines.splitlines())), done

    return replace(_open_records("jsonl", records, shape), encoding=text.encoding)


def _open_object(fields: dict[str, msgspec.Raw], shape: Shape) -> Table:
    if columns.has_all(fields, shape):
        return _open_columns(fields, shape)
    if _starts(fields.get("columns"), rb"\[") and _starts(fields.get("data"), rb"\[\s*[\[\]]"):
        header, rows = (msgspec.json.decode(fields[key]) for key in ("columns", "data"))
        return _open_rows(header, rows, shape)
    inner = [fields[name] for name in _ENVELOPES if _starts(fields.get(name), rb"\{|\[\s*[{\]]")]
    if len(inner) == 1 and not columns.count_found(fields, shape):
        return open_document(inner[0], shape)
    return _open_columns(fields, shape)


def _starts(value: msgspec.Raw | None, pattern: bytes) -> bool:
    return value is not None and re.match(pattern, memoryview(value)) is not None


def _open_rows(header: list[Any], rows: list[Any], shape: Shape) -> Table:
    """pandas' `split` layout, which has the names once and then a list for each row."""
    names = [str(name) for name in header]
    positions = columns.match_columns(names, shape)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(names):
            raise row_error(
                "ragged_line",
                f"A row of `data` is not a list of {len(names)} values, one for each of the "
                "`columns`. Give null for a value that is missing.",
                None,
                [number],
            )
    found = {at: series_of([row[at] for row in rows], names[at], 0) for at in positions.values()}
    return table_of_columns("json", names, positions, found, shape)


def _open_columns(fields: dict[str, msgspec.Raw], shape: Shape) -> Table:
    names = list(fields)
    positions = columns.match_columns(names, shape)
    found: dict[int, pl.Series] = {}
    index: list[str] | None = None
    for at in dict.fromkeys(positions.values()):
        name, values = names[at], msgspec.json.decode(fields[names[at]])
        if isinstance(values, dict) and (index is not None or not found):
            # pandas writes each column as an object, keyed by the row's index.
            json_text.refuse_repeated_keys(bytes(fields[name]))
            index = list(values) if index is None else index
            if values.keys() != set(index):
                raise _not_a_table(f"The column {quote(name)} has other rows than the first", name)
            values = [values[row] for row in index]
        elif not isinstance(values, list) or index is not None:
            raise _not_a_table(f"The column {quote(name)} is not a list", name)
        found[at] = series_of(values, name, 0)
    return table_of_columns("json", names, positions, found, shape)


def _open_records(format: str, texts: _Records, shape: Shape) -> Table:
    # Writers leave out null fields, so a column may first appear far down.
    found: dict[str, None] = {}
    rows = 0
    for records, keys, _ in _parsed(texts):
        found |= dict.fromkeys(sorted(keys))
        rows += len(records)
        is_hopeless = len(found) > _MOST_NAMES or (rows and not columns.count_found(found, shape))
        if is_hopeless or columns.has_all(found, shape):
            break
    if not rows:
        raise no_rows()
    names = list(found)
    chosen = {role: names[at] for role, at in columns.match_columns(names, shape).items()}
    # Records need not share their keys, so two spellings of one are not copies of a column.
    for copy, role in columns.copies_in(chosen).items():
        raise columns.repeated_column(shape.columns[role], [chosen[role], chosen[copy]])
    notices = columns.unused_counts(names, chosen.values())

    def batches() -> Iterator[Batch]:
        rows_before = 0
        for records, keys, done in _parsed(texts):
            _refuse_respelled(records, keys, set(chosen.values()), rows_before)
            fresh = columns.unused_counts(keys, chosen.values())
            notices.extend([each for each in fresh if each not in notices][: 2 - len(notices)])
            values = {
                role: series_of([record.get(name) for record in records], name, rows_before)
                for role, name in chosen.items()
            }
            rows_before += len(records)
            yield Batch(pl.DataFrame(values), done)

    return Table(format, batches, notices)


def _parsed(texts: _Records) -> Iterator[tuple[list[Any], set[str], float]]:
    """Some records, all of their keys, and the share read so far."""
    decode, rows_before = msgspec.json.Decoder().decode, 0
    for some, done in texts():
        if max(map(len, some), default=0) > LONGEST_LINE:  # decoded, it could be 30 times that
            detail = f"A record is over {LONGEST_LINE:,} bytes long: keep only the fields in use."
            raise data_error("line_too_long", detail)
        records: list[Any] = []
        try:
            records.extend(map(decode, some))
        except json_text.MALFORMED as error:
            raise _bad_syntax("A record", error, rows_before + len(records) + 1) from None
        if set(map(type, records)) - {dict}:
            at = next(at for at, record in enumerate(records) if not isinstance(record, dict))
            raise _not_a_table("A record is not an object", None, rows_before + at + 1)
        # Every key has a colon, so with no colon to spare no key was overwritten.
        if (joined := b",".join(some)).count(b":") != sum(map(len, records)):
            json_text.refuse_repeated_keys(b"[%b]" % joined)
        rows_before += len(records)
        yield records, set().union(*records), done


def _refuse_respelled(records: list[Any], keys: set[str], used: set[str], rows_before: int) -> None:
    """A record with `Sex` in place of `sex` must not pass for one with no value."""
    wanted = {columns.loose(name): name for name in used}
    for key in keys - used:
        name = wanted.get(columns.loose(key))
        for at, record in enumerate(records if name is not None else ()):
            if key in record and name not in record:
                raise row_error(
                    "duplicate_column",
                    f"Records call one column both {quote(name)} and {quote(key)}: use one name.",
                    name,
                    [rows_before + at + 1],
                )


def _bad_syntax(what: str, error: Exception, *rows: int) -> Invalid:
    detail = f"{what} is not valid JSON: {json_text.describe_syntax(error)}"
    return row_error("corrupt_file", detail, None, rows)


def _not_a_table(cause: str, column: str | None = None, *rows: int) -> Invalid:
    return row_error(
        "invalid_table",
        f'{cause}. Send columns, as in {{"sex": ["F", "M"]}}, or records, as in [{{"sex": "F"}}].',
        column,
        rows,
    )
