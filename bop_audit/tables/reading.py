"""The ways in: a file, a table in memory, a request's data, or a tally."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bop_audit.errors import AuditError, data_error
from bop_audit.schemas.audit import Input
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.clean import clean
from bop_audit.tables.counting.batches import find_rows
from bop_audit.tables.counting.rows import Rows
from bop_audit.tables.duplicates import add_parts
from bop_audit.tables.faults import FaultInTally, row_error, without_row_numbers
from bop_audit.tables.joining import Parts, open_joined
from bop_audit.tables.shaping import checked_shape, shape_of
from bop_audit.tables.size_limits import (
    too_many_classes,
    too_many_groups,
    widest_attribute,
)
from bop_audit.tables.sources import open_source, tally_in
from bop_audit.tables.spill import Spill
from bop_audit.tables.table import Progress, Table
from bop_audit.tables.tallying import first_pass, second_pass, tally_rows
from bop_audit.tally.cleaned import CleanTally
from bop_audit.tally.file import decode
from bop_audit.tally.raw import Tally, combine, narrowed
from bop_audit.tally.shape import Shape
from bop_audit.version import METHOD_VERSION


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
    decimal = mark if table.separator or mark == "," else None
    return Reading(
        tally, cleaned, table.format, table.separator, table.encoding, compression, decimal
    )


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
            table, compression = stack.enter_context(open_source(parts.file, shape, limits))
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


def load_tally(data: bytes, spec: Spec) -> CleanTally:
    """Open a tally that this service stored. It met the limits of its day, so none apply."""
    return clean(narrowed(decode(data), shape_of(spec)), spec, METHOD_VERSION)


@contextmanager
def _opened_part(source: object, shape: Shape, limits: InputLimits) -> Iterator[Table]:
    if isinstance(source, Tally) or (isinstance(source, Path) and tally_in(source, limits)):
        raise data_error(
            "tally_in_join", "A tally keeps no ids, so it cannot be joined: send the table's rows."
        )
    with open_source(source, shape, limits) as (table, _):
        assert isinstance(table, Table)
        yield table


def _clean(tally: Tally, spec: Spec, limits: InputLimits) -> CleanTally:
    cleaned = clean(tally, spec, METHOD_VERSION)
    if len(cleaned.groups) > limits.max_groups:
        raise too_many_groups(widest_attribute(tally), limits)
    if len(cleaned.classes) > limits.max_classes:
        raise too_many_classes(tally.shape.columns["label"], limits)
    return cleaned
