"""What the reader of every format hands on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import polars as pl

from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import Shape

Progress = Callable[[float], None]  # is told the share of the table read so far


@dataclass(frozen=True)
class Batch:
    """Some data rows, with a column for each role and named after it."""

    frame: pl.DataFrame
    done: float  # the share of the table read so far


@dataclass
class Table:
    format: str
    # Each call starts from the top, since rows are looked up only after a fault is found.
    batches: Callable[[], Iterator[Batch]]
    notices: list[Notice] = field(default_factory=list)
    separator: str | None = None
    encoding: str | None = None


def batch_rows(shape: Shape) -> int:
    """Few enough that a batch of nothing but ids fits in memory."""
    return 2**22 // max(len(shape.columns), 7)


def slices(frame: pl.DataFrame, shape: Shape) -> Iterator[Batch]:
    step = batch_rows(shape)
    for start in range(0, frame.height, step):
        yield Batch(frame.slice(start, step), min(1, (start + step) / frame.height))
