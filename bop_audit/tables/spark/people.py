"""What Spark's executors run to average people, once a first pass has found no fault."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from bop_audit.errors import AuditError
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.averaging.means import Rules, tally_people
from bop_audit.tables.averaging.spill import anonymous, shares, unnumbered, unpacked
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.rows import parse_rows
from bop_audit.tables.spark.partitions import Part, Refusal, Source, opened, sent
from bop_audit.tally.shape import Shape


def set_aside(
    count: int, source: Source, shape: Shape, limits: InputLimits, batches: Iterable[Any]
) -> Iterator[Any]:
    """Deal a partition's rows into `count` shares, by person."""
    import pyarrow  # type: ignore[import-not-found,import-untyped,unused-ignore]

    marks = DecimalMarks.for_separator(source.separator)
    with opened(source, shape, limits, batches) as table:
        for batch in table.batches():
            rows = parse_rows(batch.frame.lazy().collect(), 0, shape, marks, limits.max_rows)
            for number, block in shares(unnumbered(anonymous(rows, shape, marks)), count):
                yield pyarrow.record_batch({"share": [number], "rows": [block]})


def average(rules: Rules, limits: InputLimits, batches: Iterable[Any]) -> Iterator[Any]:
    """The batches come sorted by share."""
    blocks = (pair for batch in batches for pair in zip(*batch.to_pydict().values(), strict=True))
    for _, share in groupby(blocks, itemgetter(0)):
        try:
            rows = unpacked([block for _, block in share])
            part: Part = tally_people(rows, rules, limits), DecimalMarks()
        except AuditError as error:
            part = Refusal.of(error)
        yield sent(part)
