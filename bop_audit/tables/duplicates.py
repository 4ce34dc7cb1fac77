"""Recognise rows that were counted before, whatever their order, spelling or file format."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import orjson

from bop_audit.tables.class_names import bit_of, class_key
from bop_audit.tables.values import MISSING, standard_moment
from bop_audit.tally.matching import mismatch
from bop_audit.tally.raw import Tally, add
from bop_audit.tally.sections import Cells

# Tables of up to this many rows often have equal counts by chance.
FEW_ROWS = 100
_BITS_COMPARED = 20  # of a sum, whose last digits depend on the format and the order of rows


def add_parts(tallies: Sequence[Tally]) -> Tally:
    """Add tallies, and list their fingerprints, so that a part which comes twice is doubted."""
    if len(tallies) == 1:
        return tallies[0]
    whole = add(tallies)
    if whole.shape.has_follow_up and len(whole.groups[0].codes) < sum(
        len(each.groups[0].codes) for each in tallies
    ):
        raise mismatch(
            "Censoring is estimated within each group, so a group's rows cannot come in parts. Put "
            "them in one table",
            "horizon",
        )
    parts: list[bytes] = []
    for tally in tallies:
        own = fingerprint(tally)
        parts += tally.parts
        if tally.rows > FEW_ROWS and own not in tally.parts:
            parts.append(own)
    return replace(whole, parts=tuple(sorted(parts)))


def fingerprint(tally: Tally) -> bytes:
    """The same for two tallies of the same rows."""
    main = tally.sections["main"]
    keys = {f"group {at}": column.take(main.group) for at, column in enumerate(tally.groups)}
    keys |= main.keys
    if tally.shape.labels_may_be_amounts:  # these depend on how the rows were cut into batches
        del keys["label"], keys["numeric"]
    keys = {name: keys[name].compact().mapped(_canonical) for name in sorted(keys)}
    sums = sorted(name for name in main.sums if name.endswith(("sum", "squares", "product")))
    cells = Cells(np.zeros_like(main.group), keys, main.count, main.sums).merged(keys, sums)
    # One total for each sum, since any rounded number may fall on either side of an edge.
    position = np.arange(1, len(cells.count) + 1)
    mantissas, exponents = np.frexp([position @ cells.sums[name] for name in sums])
    totals = np.ldexp(np.round(mantissas * 2**_BITS_COMPARED), exponents) + 0.0
    columns = [(key.values, key.codes.tolist()) for key in cells.keys.values()]
    content = orjson.dumps([columns, cells.count.tolist(), totals.tolist()])
    return hashlib.blake2b(content, digest_size=12).digest()


def _canonical(value: str | None) -> str:
    key = bit_of(class_key(standard_moment(value or "")))
    return "" if key in MISSING else key
