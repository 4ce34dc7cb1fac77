"""What the reader of every format hands on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import polars as pl

from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import Shape

Progress = Callable[[float], None]  # is told the share of the table read so far


@dataclass(frozen=True)
class Batch:
    """Some data rows, with a column for each role and named after it."""

    frame: pl.LazyFrame | pl.DataFrame
    done: float  # the share of the table read so far
    height: int | None = None  # how many rows the file says these are


class Text(Protocol):
    path: Path

    @property
    def encoding(self) -> str: ...


@dataclass
class Table:
    format: str
    # Each call starts from the top, since rows are looked up only after a fault is found.
    batches: Callable[[], Iterator[Batch]]
    notices: list[Notice] = field(default_factory=list)
    separator: str | None = None
    text: Text | None = None  # knows the encoding, once all of it is read
    # A quicker way, in which a batch may come with its equal rows counted under `count`.
    counted_batches: Callable[[], Iterator[Batch]] | None = None


def keys_only(shape: Shape) -> bool:
    """Whether no value needs parsing, so that equal rows can be counted first."""
    return not (shape.numbered_keys or {"count", "subject", "cluster"} & shape.columns.keys())


def height_of(frame: pl.DataFrame, shape: Shape) -> int:
    """How many of the table's data rows a batch holds."""
    counted = shape.count is None and "count" in frame.columns
    return int(frame["count"].sum()) if counted else frame.height


def batch_rows(shape: Shape) -> int:
    """Few enough that a batch of nothing but ids fits in memory."""
    return 2**22 // max(len(shape.columns), 7)


def slices(
    frame: pl.LazyFrame | pl.DataFrame, height: int, shape: Shape, unit: int = 1
) -> Iterator[Batch]:
    """`unit` is how many rows the file stores together. A cut through those decodes them twice."""
    step = batch_rows(shape)
    step = round(step / unit) * unit or step
    for start in range(0, height, step):
        # The last has no end, so that rows beyond the stated number are noticed.
        rows = frame.slice(start, step if start + step < height else None)
        yield Batch(rows, min(1, (start + step) / height), min(step, height - start))
