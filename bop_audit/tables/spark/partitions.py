"""What Spark's executors run: the local engine, on one partition's Arrow batches."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from bop_audit.errors import AuditError, Fault, Invalid
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.averaging import with_people
from bop_audit.tables.counting.batches import count
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.ids import ids_of
from bop_audit.tables.counting.rows import Rows
from bop_audit.tables.faults import no_rows, without_row_numbers
from bop_audit.tables.formats.delimited import open_delimited
from bop_audit.tables.formats.json_tables import open_lines
from bop_audit.tables.formats.text import Text
from bop_audit.tables.row_checks import checked
from bop_audit.tables.size_limits import check_size
from bop_audit.tables.sources import refusing_damage
from bop_audit.tables.table import Batch, Table
from bop_audit.tables.totals import refusing_totals
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.raw import Tally, combine
from bop_audit.tally.shape import Shape


@dataclass(frozen=True)
class Source:
    """What the driver learned from the top of a source."""

    format: str  # `arrow` for typed columns; `csv` and `jsonl` come as lines
    top: list[bytes] = field(default_factory=list)  # titles, then the header
    titles: int = 0
    separator: str | None = None
    notices: list[Notice] = field(default_factory=list)


@dataclass(frozen=True)
class Refusal:
    """Sent as a result, since Spark would retry a task that raised, and log its message."""

    code: str
    detail: str
    column: str | None

    @classmethod
    def of(cls, error: AuditError) -> "Refusal":
        return cls(error.code, error.detail, error.faults[0].column if error.faults else None)


Part = tuple[Tally, DecimalMarks] | Refusal


def tally_partition(
    source: Source, shape: Shape, limits: InputLimits, batches: Iterable[Any]
) -> Iterator[Any]:
    def checked(rows: pl.DataFrame) -> pl.DataFrame:
        """Ids can repeat across partitions, so Spark looks for that itself."""
        return with_people(rows, shape) if shape.averaging else rows

    try:
        with without_row_numbers(), opened(source, shape, limits, batches) as table:
            rows, counted = (
                Rows.of(table, shape, limits),
                shape.first_pass if shape.averaging else shape,
            )
            tally = count(map(checked, rows.batches()), counted, limits)
            part: Part = replace(tally, notices=tuple(table.notices)), rows.marks
    except AuditError as error:
        part = Refusal.of(error)
    yield sent(part)


def list_subjects(
    source: Source, shape: Shape, limits: InputLimits, batches: Iterable[Any]
) -> Iterator[Any]:
    import pyarrow  # type: ignore[import-not-found,import-untyped,unused-ignore]

    with opened(source, shape, limits, batches) as table:
        for batch in table.batches():
            ids = (
                ids_of(batch.frame.lazy().collect()["subject"], "")
                .to_arrow()
                .cast(pyarrow.string())
            )
            yield pyarrow.record_batch({"subject": ids})


def add_parts(limits: InputLimits, batches: Iterable[Any]) -> Iterator[Any]:
    whole: Part | None = None
    for batch in batches:
        for data in batch.column(0):
            part = pickle.loads(data.as_py())
            whole = part if whole is None else _add(whole, part, limits)
    if whole is not None:
        yield sent(whole)


def finish(data: bytes | None) -> Tally:
    if data is None:
        raise no_rows()
    whole: Part = pickle.loads(data)
    if not isinstance(whole, Refusal):
        try:
            with without_row_numbers():
                whole[1].settle()
        except Invalid as error:
            whole = Refusal.of(error)
        else:
            return whole[0]
    raise Invalid(whole.code, whole.detail, [Fault(whole.detail, column=whole.column, rows=[])])


def _add(first: Part, second: Part, limits: InputLimits) -> Part:
    if isinstance(first, Refusal):
        return first
    if isinstance(second, Refusal):
        return second
    try:
        tally = combine([first[0], second[0]])
        check_size(tally, limits)
    except AuditError as error:
        return Refusal.of(error)
    return tally, first[1].join(second[1])


def sent(part: Part) -> Any:
    import pyarrow

    return pyarrow.record_batch({"part": pyarrow.array([pickle.dumps(part)], pyarrow.binary())})


@contextmanager
def opened(
    source: Source, shape: Shape, limits: InputLimits, batches: Iterable[Any]
) -> Iterator[Table]:
    frames = (pl.DataFrame(batch) for batch in batches)
    if source.format == "arrow":
        with refusing_damage():
            table = Table("arrow", lambda: (Batch(frame, 0) for frame in frames))
            yield checked(table, shape)
        return
    titles = set(source.top[: source.titles]) - {b""}
    with tempfile.TemporaryDirectory(prefix="bop-") as folder, refusing_damage():
        path = Path(folder, "partition")
        with path.open("wb") as file:
            # Every partition gets the top. Where the header comes again, the reader skips it.
            file.writelines(line + b"\n" for line in source.top)
            blank = True
            for frame in frames:
                lines = frame.to_series().to_list()
                file.writelines(line + b"\n" for line in lines if line not in titles)
                blank = blank and not any(map(bytes.strip, lines))
        if source.format == "csv":
            yield refusing_totals(checked(open_delimited(Text(path), shape), shape), shape)
        elif not blank:
            yield checked(open_lines(Text(path), shape, limits), shape)
        else:
            yield Table("jsonl", lambda: iter(()))
