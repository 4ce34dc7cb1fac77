"""What labels and predictions mean, resolved on all batches so far as one audit would resolve it.

A small batch may hold one class only, or too few rows to show a mistake. So a monitor keeps a pool:
the counts of all its rows by label and predictions, without their groups.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bop_audit.arrays import Flags, Floats
from bop_audit.errors import Invalid, data_error
from bop_audit.monitors.state import Pool
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.outcomes import resolve_outcomes
from bop_audit.tables.cleaning.resolved import Resolved
from bop_audit.tables.faults import listing
from bop_audit.tally.coded import Coded, in_order, recode
from bop_audit.tally.sections import Cells, stack
from bop_audit.tally.shape import FAR_OFF, ONE_OF_MANY_NUMBERS, Shape

# The pool has two groups: the rows that get the personalized model, and those that fall back.
JUDGED = np.array([True, False])


def with_batch(
    pool: Pool | None, main: Cells, fallback: Flags, shape: Shape, spec: Spec
) -> Resolved:
    """The pool and a batch's main section together, with what their values mean."""
    cells = replace(main, group=fallback[main.group].astype(np.int64))
    if pool is None:
        return _resolved(cells, shape, spec)
    earlier = _cells(pool, cells.sums)
    try:
        whole = _resolved(stack([earlier, cells]), shape, spec)
    except Invalid as error:
        error.detail = f"Together with the earlier batches: {error.detail}"
        raise
    before = _resolved(earlier, shape, spec)
    pairs = zip(_meaning(before, earlier, spec), _meaning(whole, earlier, spec), strict=True)
    is_reread = not all(np.array_equal(then, now, equal_nan=True) for then, now in pairs)
    # A third class beside two is far likelier another coding, or a placeholder, than a rare class.
    if is_reread or (_classes_seen(before) == 2 < _classes_seen(whole) and not spec.classes):
        now = f"be {listing(whole.classes.names)}" if whole.classes.names else "be amounts"
        raise data_error(
            "class_mismatch",
            f"The classes of the earlier batches are {listing(before.classes.names)}, and with "
            f"this batch they would {now}. Code labels and predictions as before; or, if this "
            "batch is right, open a new monitor with all classes in `classes`, or with a first "
            "batch that has all kinds of labels.",
            shape.label,
        )
    return whole


def _classes_seen(resolved: Resolved) -> int:
    return len({number for role in resolved.classes.numbers.values() for number in role.values()})


def _resolved(cells: Cells, shape: Shape, spec: Spec) -> Resolved:
    sections = {"main": cells.merged(cells.keys, cells.sums)}
    classes, as_numbers = resolve_outcomes(sections, shape, spec)
    return Resolved(shape, sections, len(JUDGED), classes, as_numbers)


def _meaning(resolved: Resolved, cells: Cells, spec: Spec) -> list[Floats]:
    """All that the reading of their values adds to these cells' losses."""
    found: list[Floats] = []
    for condition in spec.conditions:
        if condition.metric.prices:
            found += map(np.asarray, resolved.priced(cells, "generic", condition))
        elif condition.metric.needs_label and resolved.labels_are_numbers:
            found.append(cells.sums["outcome.lowest"])
        elif condition.metric.needs_label:
            found.append(resolved.is_positive(cells).astype(float))
    return found


def remembered(whole: Resolved) -> Pool:
    cells = whole.sections["main"]
    if whole.shape.labels_may_be_amounts and not whole.classes.names:
        cells = _by_kind_of_amount(cells)
    return Pool(
        cells.group.tolist(),
        {name: [key.values[c] for c in key.codes.tolist()] for name, key in cells.keys.items()},
        cells.count.tolist(),
        {name: values.tolist() for name, values in cells.sums.items()},
    )


def _by_kind_of_amount(cells: Cells) -> Cells:
    """A batch of two rows counts them by their labels, so amounts would grow the pool for ever."""
    amount = cells.sums["outcome.lowest"]
    kinds = np.select([amount < 0, amount == 0, amount == 1, amount >= FAR_OFF], [-1, 0, 1, 3], 2)
    keys = {
        "label": Coded.of_integers(kinds),
        "numeric": Coded.of_integers(np.full(len(amount), ONE_OF_MANY_NUMBERS)),
    }
    return replace(cells, keys=cells.keys | keys).merged(cells.keys, cells.sums)


def _cells(pool: Pool, sums: Iterable[str]) -> Cells:
    """A sum that an older release did not keep is NaN."""
    unknown = [np.nan] * len(pool.count)

    def coded(entries: list[str | None]) -> Coded:
        values = in_order(entries)
        return Coded(values, recode(entries, values))

    return Cells(
        np.array(pool.group, dtype=np.int64),
        {name: coded(entries) for name, entries in pool.keys.items()},
        np.array(pool.count, dtype=np.int64),
        {name: np.array(pool.sums.get(name, unknown)) for name in sums},
    )
