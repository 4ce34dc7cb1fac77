"""Take single people's scores out of a tally, and leave every estimate and bound as it is.

A sum over one or two rows gives their numbers away, and so does a lowest or a highest value.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bop_audit.arrays import Codes, Flags, Floats, distinct, ratio, sum_by
from bop_audit.schemas.spec import Spec
from bop_audit.tables.meanings import Rules
from bop_audit.tally.raw import Tally, assemble
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import SCORE_STEPS, SectionPlan, Shape

_DIGITS = 3
# The sum and the squares of fewer rows than this can be solved for each row's number.
_ENOUGH_ROWS = 3

Ranges = Sequence[tuple[float, float]]


def masked(tally: Tally, spec: Spec) -> Tally:
    """The tally still adds up with others. Masking it again changes nothing."""
    shape, sections = tally.shape, {}
    promised = [each.value_range for each in spec.conditions if each.value_range]
    for name, plan in shape.sections.items():
        cells = tally.sections[name]
        sums = {}
        if name == "main" or name in shape.further_roles:
            sums = _rounded_evidence(cells, name, shape, promised)
        elif "baseline" in plan.sums and plan.part != "placements":
            sums = _pooled_losses(cells, plan, shape)
        elif "score" in plan.sums:
            sums = {"score": _pooled_scores(cells, plan, shape)}
        elif plan.scores_of and "lowest" in plan.sums:
            sums = dict(zip(("lowest", "highest"), _rounded_ends(cells, "", ()), strict=True))
        sections[name] = replace(cells, sums=cells.sums | sums)
    return replace(tally, sections=sections)


def with_true_readings(tally: Tally, rules: Rules) -> Tally:
    """The tally without the losses that its rows would have had with another label.

    The gains of one person under two labels can be solved for both scores.
    """
    meaning, sections = rules.meaning, dict(tally.sections)
    for name, plan in tally.shape.sections.items():
        if plan.loss is None or plan.loss.prefix:
            continue
        cells, reading = sections[name], plan.loss.reading
        if reading == "number" or meaning.labels_are_numbers:
            is_true = reading == "number" and meaning.label_reading == "numbers"
            sections[name] = cells.take(np.full(len(cells.count), is_true))
        else:
            sections[name] = cells.take(meaning.is_positive(cells) == (reading == "positive"))
    return replace(tally, sections=sections)


def without_histograms(tally: Tally) -> Tally:
    """The tally with each cell's gains in one bin, which is all that a monitor needs.

    A monitor keeps every reading of the label, so a bin of one person would give their scores away.
    """
    sections = dict(tally.sections)
    for name, cells in tally.sections.items():
        if "gain_bin" in cells.keys:
            unbinned = cells.keys["gain_bin"].mapped(lambda _: None)
            sections[name] = replace(cells, keys=cells.keys | {"gain_bin": unbinned})
    return replace(assemble(tally.shape, tally.groups, sections, tally.notices), parts=tally.parts)


def _rounded_evidence(cells: Cells, part: str, shape: Shape, promised: Ranges) -> dict[str, Floats]:
    """A cell of one or two rows is described by its rounded ends alone."""
    is_small = cells.count < _ENOUGH_ROWS
    sums: dict[str, Floats] = {}
    means: dict[str, Floats] = {}
    for role in set(shape.described(part)) - {"count"}:
        lowest, highest = _rounded_ends(cells, f"{role}.", promised)
        sums |= {f"{role}.lowest": lowest, f"{role}.highest": highest}
        means |= {f"{role}.sum": (lowest + highest) / 2}
        means |= {f"{role}.squares": (lowest**2 + highest**2) / 2}
    if "product" in cells.sums:
        first, second = shape.roles_in(part)
        means["product"] = means[f"{first}.sum"] * means[f"{second}.sum"]
    for name, mean in means.items():
        sums[name] = np.where(is_small, cells.count * mean, cells.sums[name])
    return sums


def _rounded_ends(cells: Cells, prefix: str, promised: Ranges) -> tuple[Floats, Floats]:
    """Each cell's lowest and highest value, rounded outwards but never past a `value_range`.

    Doubts and ties need two kinds of value exactly: those that many share, and codes like 9999.
    So does the refusal of a column beyond its range, which says how far the column runs.
    """
    lowest, highest = cells.sums[f"{prefix}lowest"], cells.sums[f"{prefix}highest"]
    shared = lowest[(lowest == highest) & (cells.count >= _ENOUGH_ROWS)]
    nines = 10.0 ** np.arange(_DIGITS + 1, 16) - 1
    kept = np.concatenate([shared, nines, -nines])
    down, up = -_rounded_up(-lowest), _rounded_up(highest)
    for low, high in promised:
        if (lowest < low).any() or (highest > high).any():
            kept = np.append(kept, [lowest.min(), highest.max()])
        down = np.maximum(down, np.minimum(lowest, low))
        up = np.minimum(up, np.maximum(highest, high))
    return (
        np.where(np.isin(lowest, kept), lowest, down) + 0.0,
        np.where(np.isin(highest, kept), highest, up) + 0.0,
    )


def _rounded_up(values: Floats) -> Floats:
    """To three significant digits.

    >>> _rounded_up(np.array([0.3, 0.30001, -1234.5, 0.0])).tolist()
    [0.3, 0.301, -1230.0, 0.0]
    """
    power = np.floor(np.log10(np.maximum(np.abs(values), 1e-290))) + 1 - _DIGITS
    # Powers of ten below 1 are not exact floats, so those divide by their inverse.
    times, over = 10.0 ** np.maximum(power, 0), 10.0 ** np.maximum(-power, 0)
    digits = np.round(values * over / times)
    return np.asarray((digits + (digits * times / over < values)) * times / over)


def _pooled_losses(cells: Cells, plan: SectionPlan, shape: Shape) -> dict[str, Floats]:
    """Only gains are needed by bin. Each model's losses are spread evenly over the bins."""
    block = _blocks(cells, plan, shape)
    everywhere = np.ones(len(block), dtype=bool)
    return {
        name: _spread(cells, cells.sums[name], block, everywhere)
        for name in ("baseline", "personalized")
    }


def _pooled_scores(cells: Cells, plan: SectionPlan, shape: Shape) -> Floats:
    """A small cell's scores move to the middle of their step, and share what that leaves over."""
    block, chosen = _blocks(cells, plan, shape), cells.count < _ENOUGH_ROWS
    # The largest cell of each block takes part too, since there may be only one small one.
    by_size = np.lexsort((-cells.count, block))
    chosen[by_size[np.unique(block[by_size], return_index=True)[1]]] = True
    step = cells.keys[f"{plan.scores_of}.step"].integers()
    middle = cells.mass * np.minimum((step + 0.5) / SCORE_STEPS, 1)
    return middle + _spread(cells, cells.sums["score"] - middle, block, chosen)


def _blocks(cells: Cells, plan: SectionPlan, shape: Shape) -> Codes:
    """Number the sets of cells that every audit keeps or drops together."""
    cuts = {each.key(role) for role in shape.models for each in shape.thresholds_of(role)}
    finer = {*cuts, "gain_bin", "weight_bin", f"{plan.scores_of}.step"}
    keys = (cells.keys[name].codes for name in plan.keys if name not in finer)
    return distinct([cells.group, *keys]).numbers


def _spread(cells: Cells, values: Floats, block: Codes, chosen: Flags) -> Floats:
    """The chosen cells of each block share the sum of their values, by weight."""
    mean = ratio(sum_by(block, values * chosen), sum_by(block, cells.mass * chosen))
    return np.where(chosen, cells.mass * np.nan_to_num(mean)[block], values)
