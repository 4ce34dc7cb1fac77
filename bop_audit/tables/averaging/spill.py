"""Set parsed rows aside so that each person's come back together. Ids are replaced by hashes."""

import io
import tempfile
from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.counting.batches import as_key
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.subjects import ids_of, require_ids
from bop_audit.tally.shape import Shape

PERSON = ("person.high", "person.low")  # together so long that two ids never share one in practice
ROWS_AT_ONCE = 400_000
_SHARES = 256


def anonymous(rows: pl.DataFrame, shape: Shape, marks: DecimalMarks) -> pl.DataFrame:
    """The rows with hashes for ids, and with keys as text, since files differ in their types."""
    column = shape.columns["subject"]
    ids = ids_of(rows, column)
    require_ids(ids, rows["row"], column, "subject")
    changed = {name: (ids.hash(seed) // 2).cast(pl.Int64) for seed, name in enumerate(PERSON)}
    for role in shape.columns.keys() - shape.numbered_keys.keys() - {"subject", "weight"}:
        key = as_key(rows[role], role, shape, marks)
        changed[role] = pl.Series(key.values, dtype=pl.String).gather(key.codes)
    return rows.with_columns(**changed).drop("subject")


def unnumbered(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(row=pl.lit(None, pl.Int64))


def shares(rows: pl.DataFrame, count: int) -> Iterator[tuple[int, bytes]]:
    """The rows in up to `count` numbered shares, with each person's in one."""
    numbered = rows.with_columns(part=pl.col(PERSON[0]) % count)
    for (number,), share in numbered.partition_by("part", include_key=False, as_dict=True).items():
        # A share would otherwise carry the whole batch's long texts.
        yield number, share.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue()


def unpacked(blocks: list[bytes]) -> pl.DataFrame:
    return pl.concat([pl.read_ipc(io.BytesIO(block)) for block in blocks], rechunk=True)


class Spill:
    """A small table stays in memory. A large one goes to a file that has no name."""

    def __init__(self, shape: Shape, limits: InputLimits, *, numbers_rows: bool = True) -> None:
        self._shape = shape
        self._numbers_rows = numbers_rows  # among several files, a row's number would mislead
        self._file = tempfile.TemporaryFile(dir=limits.temp_dir)  # noqa: SIM115
        self._waiting: list[pl.DataFrame] = []
        self._places: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._rows = 0

    def close(self) -> None:
        self._file.close()

    def add(self, rows: pl.DataFrame, marks: DecimalMarks) -> None:
        rows = anonymous(rows, self._shape, marks)
        self._waiting.append(rows if self._numbers_rows else unnumbered(rows))
        self._rows += rows.height
        while self._rows > ROWS_AT_ONCE and self._waiting:
            for number, block in shares(self._waiting.pop(), _SHARES):
                self._places[number].append((self._file.tell(), self._file.write(block)))

    def people(self) -> Iterator[pl.DataFrame]:
        """Frames of rows, such that nobody is in two."""
        if self._waiting:
            yield pl.concat(self._waiting)
        numbers = sorted(self._places)
        step = max(_SHARES * ROWS_AT_ONCE // max(self._rows, 1), 1)
        for first in range(0, len(numbers), step):
            places = (each for n in numbers[first : first + step] for each in self._places[n])
            yield unpacked([self._read(*place) for place in places])

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)
