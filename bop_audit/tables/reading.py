"""From any source to its tally. `read_table` calls the steps in order."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bop_audit.errors import AuditError
from bop_audit.schemas.audit import Input
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.clean import clean
from bop_audit.tables.duplicates import add_parts
from bop_audit.tables.faults import without_row_numbers
from bop_audit.tables.masking import masked, without_histograms
from bop_audit.tables.preparing import prepared
from bop_audit.tables.shaping import checked_shape, shape_of
from bop_audit.tables.size_limits import too_many_classes, too_many_groups, widest_attribute
from bop_audit.tables.sources import open_source
from bop_audit.tables.spill import Spill
from bop_audit.tables.table import Progress
from bop_audit.tables.tallying import first_pass, reduced, second_pass, tally_rows
from bop_audit.tally.cleaned import CleanTally
from bop_audit.tally.file import decode
from bop_audit.tally.raw import Tally, combine, narrowed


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
    """A table's whole way: open its batches, prepare their rows, count them, and clean the tally.

    Rows are read lazily, while they are counted. `open_source` says what a source may be.
    """
    shape = checked_shape(spec, limits)
    with open_source(source, shape, limits, spec.join_on) as (tables, compression):
        if isinstance(tables, Tally):
            tally = reduced(masked(tables, spec), spec)
            return Reading(tally, _clean(tally, spec, limits), "tally", compression=compression)
        shape = replace(shape, has_placements=bool(shape.ranked))  # all rows are here to be ranked
        with prepared(tables, shape, spec, limits, progress) as rows:
            tally = reduced(tally_rows(rows, shape, spec, limits), spec)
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
    with open_source(source, shape, limits, spec.join_on) as (tables, _):
        if isinstance(tables, Tally):
            return masked(tables, spec)
        with prepared(tables, shape, spec, limits, progress) as rows:
            return tally_rows(rows, shape, spec, limits)


def count_monitor_batch(
    source: object, spec: Spec, limits: InputLimits, *, progress: Progress | None = None
) -> Tally:
    return without_histograms(count_table(source, spec, limits, progress=progress))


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
            with _naming_the_file(path), open_source(path, shape, limits) as (tables, _):
                if isinstance(tables, Tally):
                    tallies.append(masked(tables, spec))
                    continue
                with prepared(tables, shape, spec, limits, show) as rows:
                    if shape.averaging:
                        first_passes.append(first_pass(rows, shape, limits, spill))
                    else:
                        tallies.append(tally_rows(rows, shape, spec, limits))
        if first_passes:
            with without_row_numbers():  # among several files, they would mislead
                tallies.append(second_pass(combine(first_passes), spill, shape, spec, limits))
    return add_parts(tallies)


@contextmanager
def _naming_the_file(path: Path) -> Iterator[None]:
    try:
        yield
    except AuditError as error:
        error.detail = f"{path}: {error.detail}"
        raise


def load_tally(data: bytes, spec: Spec) -> CleanTally:
    """Open a tally that this service stored. It met the limits of its day, so none apply."""
    return clean(reduced(narrowed(decode(data), shape_of(spec)), spec), spec)


def _clean(tally: Tally, spec: Spec, limits: InputLimits) -> CleanTally:
    cleaned = clean(tally, spec)
    if len(cleaned.groups) > limits.max_groups:
        raise too_many_groups(widest_attribute(tally), limits)
    if len(cleaned.classes) > limits.max_classes:
        raise too_many_classes(tally.shape.columns["label"], limits)
    return cleaned
