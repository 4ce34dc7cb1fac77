"""Turn a tally into that of a mixed release, in which some groups keep the generic model."""

from dataclasses import replace

import numpy as np

from bop_audit.arrays import Flags
from bop_audit.tally.coded import Coded, concatenate
from bop_audit.tally.raw import Tally
from bop_audit.tally.sections import Cells, stack
from bop_audit.tally.shape import MOMENTS, SectionPlan, Shape

_OF_THE_GAIN = ("gain", "squares", "cross", "gain.squares", "lowest", "highest")


def mixed_release(tally: Tally, fallback: Flags) -> Tally:
    """`fallback` has an entry for each group as spelled. Those need no personalized prediction."""
    if not fallback.any():
        return tally
    shape, sections = tally.shape, {}
    for name, plan in shape.sections.items():
        cells = tally.sections[name]
        chosen = fallback[cells.group]
        if plan.part in shape.further_roles:  # these speak only of who gets the personalized model
            cells = cells.take(~chosen)
        elif plan.scores_of == "personalized":
            generic = tally.sections[name.replace("personalized", "generic")]
            generic = generic.take(fallback[generic.group])
            keys = {key: generic.keys[_generic_key(key, shape)] for key in plan.keys}
            cells = stack([cells.take(~chosen), replace(generic, keys=keys)])
        elif plan.counts_rows:  # means and placements were taken with `fallback_groups` known
            cells = _with_generic_sums(with_generic_keys(cells, chosen, shape), chosen, plan)
        sections[name] = cells
    return replace(tally, sections=sections)


def with_generic_keys(cells: Cells, chosen: Flags, shape: Shape) -> Cells:
    keys = {}
    for name, key in cells.keys.items():
        other = cells.keys[_generic_key(name, shape)]
        if name == "gain_bin":
            other = Coded(["0"], np.zeros(len(chosen), dtype=np.uint8))
        if other is not key:
            both = concatenate([key, other])
            key = Coded(both.values, np.where(chosen, *np.split(both.codes, 2)[::-1]))
        keys[name] = key
    return replace(cells, keys=keys)


def _generic_key(key: str, shape: Shape) -> str:
    for thresholds in shape.thresholds_of("personalized"):
        if key == thresholds.key("personalized"):
            return thresholds.key("generic")
    return key.replace("personalized", "generic")


def _with_generic_sums(cells: Cells, chosen: Flags, plan: SectionPlan) -> Cells:
    sources = {f"personalized.{moment}": f"generic.{moment}" for moment in MOMENTS}
    sources |= {"product": "generic.squares", "personalized": "baseline"}
    sums = dict(cells.sums)
    for name in plan.sums:
        if name in sources:
            sums[name] = np.where(chosen, sums[sources[name]], sums[name])
        elif plan.loss and name in _OF_THE_GAIN:
            sums[name] = np.where(chosen, 0.0, sums[name])
    return replace(cells, sums=sums)
