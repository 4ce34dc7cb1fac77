"""What Spark's executors run to average people, once a first pass has found no fault."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import polars as pl

from bop_audit.errors import AuditError
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.averaging import tally_people, with_people
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.rows import Rows
from bop_audit.tables.faults import without_row_numbers
from bop_audit.tables.meanings import Rules
from bop_audit.tables.spark.partitions import Part, Refusal, Source, opened, sent
from bop_audit.tally.shape import Shape


def set_aside(
    count: int, source: Source, shape: Shape, limits: InputLimits, batches: Iterable[Any]
) -> Iterator[Any]:
    """Deal a partition's rows into `count` shares, by person."""
    import pyarrow  # type: ignore[import-not-found,import-untyped,unused-ignore]

    with opened(source, shape, limits, batches) as table:
        for rows in Rows.of(table, shape, limits).batches():
            shares = with_people(rows, shape).group_by(
                pl.col("person").hash().alias("share") % count
            )
            for (number,), share in shares:
                # In Polars' own layout, a share would carry the whole batch's long texts.
                block = share.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue()
                yield pyarrow.record_batch({"share": [number], "rows": [block]})


def average(rules: Rules, limits: InputLimits, batches: Iterable[Any]) -> Iterator[Any]:
    """The batches come sorted by share."""
    blocks = (pair for batch in batches for pair in zip(*batch.to_pydict().values(), strict=True))
    for _, share in groupby(blocks, itemgetter(0)):
        try:
            rows = pl.concat(pl.read_ipc(block) for _, block in share)
            with without_row_numbers():
                part: Part = tally_people(rows, rules, limits), DecimalMarks()
        except AuditError as error:
            part = Refusal.of(error)
        yield sent(part)
