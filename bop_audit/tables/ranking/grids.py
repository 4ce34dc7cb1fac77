"""Placements from a tally that adds up, and so has its scores on grids in log-odds.

Each AUC comes from that model's counts in fine steps, and the spread of the gain from both
models' counts in coarse steps. Rounding must never make a certificate, so the most that it could
have done is kept too.
"""

from dataclasses import dataclass, replace

import numpy as np

from bop_audit.arrays import Bins, Codes, Flags, Floats, binary_size, distinct, ratio, sum_by
from bop_audit.tables.cleaning.groups import EXCLUDED
from bop_audit.tables.meanings import Rules
from bop_audit.tables.ranking.placements import NOISE, SMALLEST_BIN, Placer, Scope, scopes_of
from bop_audit.tally.coded import Coded
from bop_audit.tally.raw import Tally, assemble
from bop_audit.tally.sections import Cells, constant_gain_sums, no_cells, pool, stack
from bop_audit.tally.shape import (
    COARSE_STEPS,
    FINE_STEPS,
    WEIGHT_SUMS,
    by_cluster,
    placement_section,
    rank_section,
)


def with_grid_placements(tally: Tally, rules: Rules) -> Tally:
    """The tally with placements where its grids were."""
    shape, sections = replace(tally.shape, has_placements=True), dict(tally.sections)
    for baseline in shape.ranked:
        name, scopes = placement_section(baseline), scopes_of(baseline, rules)
        sections[name] = stack([_binned(baseline, scope, rules) for scope in scopes])
        if shape.cluster is not None:
            sections[by_cluster(name)] = stack([_clustered(baseline, s, rules) for s in scopes])
    return replace(assemble(shape, tally.groups, sections, tally.notices), parts=tally.parts)


@dataclass(frozen=True)
class _Ranked:
    """One model's cells in fine steps, by unit, with the placement of each cell's people."""

    cells: Cells
    positive: Flags
    step: Codes
    placement: Floats
    pairs: Floats  # of a positive and a negative, in each unit

    @staticmethod
    def of(section: str, role: str, scope: Scope, rules: Rules) -> "_Ranked":
        cells = _in_units(section, scope, rules)
        step = cells.keys[f"{role}.fine"].integers()
        order = np.argsort(step, kind="stable")
        cells, step = cells.take(order), step[order]
        people = cells.group, rules.meaning.is_positive(cells), cells.mass
        placer = Placer(*people, len(scope.first_group))
        placement = placer.place(*people, step)
        return _Ranked(cells, people[1], step, placement, placer.totals.prod(axis=0))

    def rounding(self) -> Floats:
        """The most by which the steps could have moved each unit's AUC.

        Pairs in one step count as ties. Unless the step holds a single score, they may be none.
        """
        cells = self.cells
        step, examples = distinct([cells.group, self.step])
        ends = pool(step, cells.count, cells.sums, len(examples))
        tied = sum_by(step, cells.mass * self.positive) * sum_by(step, cells.mass * ~self.positive)
        unsure = tied * (ends["lowest"] != ends["highest"])
        return np.nan_to_num(
            ratio(sum_by(cells.group[examples], unsure, len(self.pairs)), 2 * self.pairs)
        )

    def in_coarse_steps(self, unit: Codes, positive: Flags, step: Codes) -> tuple[Floats, Floats]:
        """The mean and spread of the placements in each of these coarse steps."""
        coarse = self.step // (FINE_STEPS // COARSE_STEPS)
        pairs = (self.cells.group, unit), (self.positive, positive), (coarse, step)
        index, examples = distinct([np.concatenate(pair).astype(np.int64) for pair in pairs])
        own, wanted = np.split(index, [len(coarse)])
        mass = self.cells.mass.astype(float)
        _, mean, spread = Bins(len(examples), own, mass, self.placement, 0 * mass).moments()
        return np.nan_to_num(mean[wanted]), np.nan_to_num(spread[wanted])


def _in_units(section: str, scope: Scope, rules: Rules) -> Cells:
    """A section's audited cells. An envy column of an excluded group has none."""
    plan = rules.shape.sections[section]
    cells = rules.meaning.sections.get(section, no_cells(plan.keys, plan.sums))
    unit = scope.unit[cells.group]
    return replace(cells, group=unit).take(unit != EXCLUDED)


def _binned(baseline: str, scope: Scope, rules: Rules) -> Cells:
    joint, roles = _in_units(rank_section(baseline), scope, rules), (baseline, "personalized")
    positive = rules.meaning.is_positive(joint)
    models = [_Ranked.of(rank_section(baseline, role), role, scope, rules) for role in roles]
    (before, before_spread), (after, after_spread) = (
        model.in_coarse_steps(joint.group, positive, joint.keys[f"{role}.coarse"].integers())
        for role, model in zip(roles, models, strict=True)
    )
    # How the two models' placements go together inside a coarse step is not known, so the worst
    # is assumed. Otherwise scores that crowd into one step would seem to have no spread at all.
    spread = before_spread + after_spread
    gain = np.where(np.abs(after - before) < NOISE, 0, after - before)
    weights = {name: joint.sums[name] for name in WEIGHT_SUMS if name in joint.sums}
    sums = constant_gain_sums(joint.count, weights, before, after, gain)
    squares = "gain.squares" if weights else "squares"
    sums[squares] = sums[squares] + weights.get("weight.squares", joint.count) * spread**2
    sums["lowest"], sums["highest"] = gain - spread, gain + spread
    sums["rounding.highest"] = (models[0].rounding() + models[1].rounding())[joint.group]
    size = binary_size(np.sign(gain) * np.maximum(np.abs(gain), SMALLEST_BIN))
    keys = joint.keys | {"gain_bin": Coded.of_integers(size)}
    return _kept_under(Cells(joint.group, keys, joint.count, sums), positive, scope)


def _clustered(baseline: str, scope: Scope, rules: Rules) -> Cells:
    """Both models' grids hold the same people, so only the first one's are counted."""

    parts = []
    for sign, role in ((1, "personalized"), (-1, baseline)):
        model = _Ranked.of(by_cluster(rank_section(baseline, role)), role, scope, rules)
        cells, counted = model.cells, sign > 0
        sums = {"gain": sign * cells.mass * model.placement}
        sums |= {name: counted * weight for name, weight in cells.sums.items() if name == "weight"}
        keys = {"cluster": cells.keys["cluster"]}
        part = Cells(cells.group, keys, counted * cells.count, sums)
        parts.append(_kept_under(part, model.positive, scope))
    return stack(parts)


def _kept_under(cells: Cells, positive: Flags, scope: Scope) -> Cells:
    """Cells by unit, with the group and the keys that they have in a section of placements."""
    keys = {
        "ranked_in": Coded([scope.name], np.zeros(len(positive), dtype=np.uint8)),
        "class": Coded.of_integers(positive.astype(np.int64)),
    }
    return replace(cells, group=scope.first_group[cells.group], keys=cells.keys | keys)
