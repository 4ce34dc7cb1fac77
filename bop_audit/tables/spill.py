"""Set rows aside, and hand them back in partitions that fit in memory.

Joining, finding repeated ids, averaging and ranking all need certain rows to meet. Polars' own
joins and sorts hold their whole input, so its partitioned sink first deals the rows into files.
"""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import polars as pl

ROWS_AT_ONCE = 2**20


class Spill:
    """A few rows stay in memory. More go to a temporary folder, which ends with the block."""

    def __init__(self, temp_dir: Path | None) -> None:
        self.rows = 0
        self._temp_dir = temp_dir
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._frames: list[pl.LazyFrame] = []
        self._written = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder:
            self._folder.cleanup()

    def add(self, rows: pl.DataFrame) -> None:
        self.rows += rows.height
        self._frames.append(rows.lazy())
        while self.rows > ROWS_AT_ONCE and self._written < len(self._frames):
            path = self._path(f"{self._written}.arrow")
            self._frames[self._written].sink_ipc(path)
            self._frames[self._written] = pl.scan_ipc(path, glob=False, hive_partitioning=False)
            self._written += 1

    def extend(self, batches: Iterable[pl.DataFrame]) -> None:
        for rows in batches:
            self.add(rows)

    def batches(self) -> Iterator[pl.DataFrame]:
        """The rows as they were added. Only here may batches differ in their types."""
        return (frame.collect() for frame in self._frames)

    def by_hash(self, column: str, count: int | None = None) -> Iterator[pl.DataFrame]:
        """`count` partitions, in which equal values meet. Rows keep their order within each."""
        count = count or partitions_for(self.rows)
        return self._partitions(pl.col(column).hash() % count, count)

    def by_range(self, column: str) -> Iterator[pl.DataFrame]:
        """All rows in rising order of a column. Equal values are in one partition."""
        # Sorting copies a partition, so they are half the usual size.
        count, value = 2 * partitions_for(self.rows) - 1, pl.col(column)
        edges = pl.Series(dtype=pl.Float64)
        if count > 1:
            # Chosen by a hash, since every n-th row might follow a pattern in the table.
            chosen = pl.col("index").hash() % (self.rows // (1000 * count) + 1) == 0
            sample = pl.concat(self._frames).with_row_index().filter(chosen).select(value.sort())
            edges = sample.collect().to_series()
            edges = edges.gather([len(edges) * at // count for at in range(1, count)])
        number = value.map_batches(edges.search_sorted, pl.get_index_type(), is_elementwise=True)
        for rows in self._partitions(number, count):
            yield rows.sort(column)

    def _partitions(self, number: pl.Expr, count: int) -> Iterator[pl.DataFrame]:
        if not self._frames:
            return
        rows = pl.concat(self._frames)
        if count == 1:
            yield rows.collect()
            return
        folder = self._path("partitions")
        shutil.rmtree(folder, ignore_errors=True)  # of an earlier call
        target = pl.PartitionBy(folder, key={"part": number}, include_key=False)
        rows.sink_ipc(target, mkdir=True, record_batch_size=2**14)
        for part in range(count):
            files = sorted(folder.glob(f"part={part}/*"))
            found = (
                pl.scan_ipc(files, glob=False, hive_partitioning=False) if files else rows.clear()
            )
            yield found.collect()

    def _path(self, name: str) -> Path:
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory(
                prefix="bop-", dir=self._temp_dir, ignore_cleanup_errors=True
            )
        return Path(self._folder.name, name)


def partitions_for(rows: int) -> int:
    return max(-(-rows // ROWS_AT_ONCE), 1)
