"""The ways in: a file, a table in memory, a request's data, or a tally."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import polars as pl

from bop_audit.errors import AuditError, data_error, too_large
from bop_audit.schemas.audit import Input
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.clean import clean
from bop_audit.tables.counting.batches import find_rows
from bop_audit.tables.counting.rows import Rows
from bop_audit.tables.duplicates import add_parts
from bop_audit.tables.faults import FaultInTally, corrupt, no_rows, row_error, without_row_numbers
from bop_audit.tables.formats.arriving import Arriving, ArrivingText, not_readable_yet
from bop_audit.tables.formats.delimited import open_delimited
from bop_audit.tables.formats.detection import head_of, open_table, unpack
from bop_audit.tables.formats.json_tables import open_document
from bop_audit.tables.formats.json_text import MALFORMED, describe_syntax
from bop_audit.tables.formats.memory import open_object
from bop_audit.tables.joining import Parts, open_joined
from bop_audit.tables.shaping import checked_shape, shape_of
from bop_audit.tables.size_limits import (
    check_size,
    max_cells,
    too_many_classes,
    too_many_groups,
    widest_attribute,
)
from bop_audit.tables.spill import Spill
from bop_audit.tables.table import Progress, Table
from bop_audit.tables.tallying import first_pass, second_pass, tally_rows
from bop_audit.tally.cleaned import CleanTally
from bop_audit.tally.file import MAGIC, decode
from bop_audit.tally.raw import Tally, combine, narrowed
from bop_audit.tally.shape import Shape


@dataclass(frozen=True)
class Reading:
    """A table's tally, and what was detected on the way."""

    tally: Tally
    cleaned: CleanTally
    format: str  # csv, parquet, arrow, json, jsonl, xlsx, tally or memory
    separator: str | None = None
    encoding: str | None = None
    compression: str | None = None
    decimal: str | None = None

    @property
    def input(self) -> Input:
        return Input(
            format=self.format,
            separator=self.separator,
            encoding=self.encoding,
            decimal=self.decimal,
            compression=self.compression,
            positive_label=self.cleaned.positive_label,
        )


def read_table(
    source: object, spec: Spec, limits: InputLimits, *, progress: Progress | None = None
) -> Reading:
    """Count and clean a whole table: a `Path`, a `Tally`, or any table in memory."""
    shape = checked_shape(spec, limits)
    with prepared(source, shape, spec.join_on, limits, progress) as (rows, compression):
        if isinstance(rows, Tally):
            return Reading(rows, _clean(rows, spec, limits), "tally", compression=compression)
        tally = tally_rows(rows, shape, spec, limits)
        cleaned = _clean(tally, spec, limits)
    table, mark = rows.table, rows.marks.settle()
    encoding = table.text.encoding if table.text else None
    decimal = mark if table.separator or mark == "," else None
    return Reading(tally, cleaned, table.format, table.separator, encoding, compression, decimal)


def count_table(
    source: object, spec: Spec, limits: InputLimits, *, progress: Progress | None = None
) -> Tally:
    """Count one part of a table. Classes, spellings and gaps are judged on the whole, later."""
    shape = checked_shape(spec, limits)
    with prepared(source, shape, spec.join_on, limits, progress) as (rows, _):
        return rows if isinstance(rows, Tally) else tally_rows(rows, shape, spec, limits)


def count_files(
    paths: Sequence[Path], spec: Spec, limits: InputLimits, progress: Progress
) -> Tally:
    """Count tables and tallies as one. A person's rows are averaged across all of the tables."""
    shape = checked_shape(spec, limits)
    if len(paths) == 1:
        with _naming_the_file(paths[0]):
            return count_table(paths[0], spec, limits, progress=progress)
    tallies: list[Tally] = []
    first_passes: list[Tally] = []

    def show(done: float) -> None:
        progress((len(tallies) + len(first_passes) + done) / len(paths))

    with Spill(limits.temp_dir) as spill:
        for path in paths:
            with _naming_the_file(path), prepared(path, shape, None, limits, show) as (rows, _):
                if isinstance(rows, Tally):
                    tallies.append(rows)
                else:
                    counted = first_pass(rows, shape, limits, spill)
                    (first_passes if shape.averaging else tallies).append(counted)
        if first_passes:
            with without_row_numbers():  # among several files, they would mislead
                tallies.append(second_pass(combine(first_passes), spill, shape, spec, limits))
    return add_parts(tallies)


@contextmanager
def prepared(
    source: object,
    shape: Shape,
    join_on: str | None,
    limits: InputLimits,
    progress: Progress | None = None,
) -> Iterator[tuple[Rows | Tally, str | None]]:
    """The source's parsed and joined rows, or its tally.

    A fault that the block finds in their tally is raised again with the numbers of its rows.
    """
    parts = source if isinstance(source, Parts) else Parts(source)
    with ExitStack() as stack:
        rows: Rows | Tally
        if parts.models:
            open_part, compression = partial(_opened_part, limits=limits), None
            rows = stack.enter_context(
                open_joined(parts, shape, join_on, limits, open_part, progress)
            )
        else:
            table, compression = stack.enter_context(opened(parts.file, shape, limits))
            rows = table if isinstance(table, Tally) else Rows.of(table, shape, limits, progress)
        try:
            yield rows, compression
        except FaultInTally as fault:
            if isinstance(rows, Tally):
                raise
            found = find_rows(rows, shape, fault)
            raise row_error(fault.code, fault.detail, fault.column, found) from None


@contextmanager
def _naming_the_file(path: Path) -> Iterator[None]:
    try:
        yield
    except AuditError as error:
        error.detail = f"{path}: {error.detail}"
        raise


def used_columns(source: object, shape: Shape) -> pl.DataFrame:
    """The columns that play a role, from a table in memory."""
    with refusing_damage():
        batches = [batch.frame.lazy() for batch in open_object(source, shape).batches()]
        if not batches:
            raise no_rows()
        rows = pl.concat(batches).collect()
    return pl.DataFrame({column: rows[role] for role, column in shape.columns.items()})


def load_tally(data: bytes, spec: Spec) -> CleanTally:
    """Open a tally that this service stored. It met the limits of its day, so none apply."""
    return clean(narrowed(decode(data), shape_of(spec)), spec)


def tally_in(path: Path, limits: InputLimits) -> Tally | None:
    """The tally that a file holds; None for any other file."""
    try:
        with gzip.open(path) as file:
            head = file.read(len(MAGIC))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        head = head_of(path)
    if not head.startswith(MAGIC):
        return None
    with ExitStack() as scratch:
        return _decode(unpack(path, limits, scratch)[0], limits)


@contextmanager
def opened(
    source: object, shape: Shape, limits: InputLimits
) -> Iterator[tuple[Table | Tally, str | None]]:
    """The source's rows or tally, and the compression that was around them."""
    with ExitStack() as scratch, refusing_damage():
        compression = None
        if isinstance(source, Path):
            path, compression = unpack(source, limits, scratch)
            source = _decode(path, limits) if head_of(path).startswith(MAGIC) else path
        if isinstance(source, Arriving):
            yield open_delimited(ArrivingText(source), shape), None
            # Only the whole file shows its last row, and that it is nothing but plain CSV.
            whole = open_table(source.path, shape, limits, scratch)
            if not (whole.format == "csv" and whole.text and whole.text.path == source.path):
                raise not_readable_yet()
        elif isinstance(source, Tally):
            check_size(source, limits)
            yield narrowed(source, shape), compression
        elif isinstance(source, Path):
            yield open_table(source, shape, limits, scratch), compression
        elif isinstance(source, msgspec.Raw):  # the `data` member of a JSON request
            yield open_document(source, shape), None
        else:
            yield open_object(source, shape), None


@contextmanager
def _opened_part(source: object, shape: Shape, limits: InputLimits) -> Iterator[Table]:
    if isinstance(source, Tally) or (isinstance(source, Path) and tally_in(source, limits)):
        raise data_error(
            "tally_in_join", "A tally keeps no ids, so it cannot be joined: send the table's rows."
        )
    with opened(source, shape, limits) as (table, _):
        assert isinstance(table, Table)
        yield table


def _clean(tally: Tally, spec: Spec, limits: InputLimits) -> CleanTally:
    cleaned = clean(tally, spec)
    if len(cleaned.groups) > limits.max_groups:
        raise too_many_groups(widest_attribute(tally), limits)
    if len(cleaned.classes) > limits.max_classes:
        raise too_many_classes(tally.shape.columns["label"], limits)
    return cleaned


def _decode(path: Path, limits: InputLimits) -> Tally:
    most = min(limits.max_upload_bytes, 4 * limits.max_document_bytes)
    if path.stat().st_size > most:
        raise too_large("The tally file", most)
    return decode(path.read_bytes(), max_bytes=most, max_cells=max_cells(limits))


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Parsers are lazy, so damage can surface at any step."""
    try:
        yield
    except MALFORMED as error:
        raise data_error(
            "corrupt_file",
            f"The data is not valid JSON: {describe_syntax(error)}",
        ) from None
    except pl.exceptions.DuplicateError:
        raise data_error(
            "duplicate_column", "Two columns have the same name: rename or remove one."
        ) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise corrupt("file") from None
    except OSError as error:
        if error.errno is not None:  # the machine's fault, such as a full disk
            raise
        raise corrupt("file") from None
