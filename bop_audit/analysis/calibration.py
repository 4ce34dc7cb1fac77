"""The `calibration` section, and each group's observed and expected positives."""

import numpy as np

from bop_audit.analysis.gains import named
from bop_audit.analysis.json_lines import Form, records
from bop_audit.arrays import Floats, Indices, ratio, sum_by, whole_people
from bop_audit.schemas.result_base import ModelRole
from bop_audit.schemas.result_calibration import Calibration, Curves, ModelCurves, ReliabilityPoint
from bop_audit.schemas.result_groups import ObservedAndExpected
from bop_audit.schemas.spec import Spec
from bop_audit.stats import calibration
from bop_audit.tally.cleaned import CleanTally
from bop_audit.tally.comparison import ScoreCells
from bop_audit.tally.shape import SCORE_STEPS

GROUPS_DRAWN = 8
_ROLES: tuple[ModelRole, ...] = ("generic", "personalized")
_STEPS = np.arange(2, SCORE_STEPS, 2)  # the thresholds 0.01, 0.02 and so on
_THRESHOLDS = _STEPS / SCORE_STEPS


def totals(tally: CleanTally, level: float) -> dict[ModelRole, Floats]:
    """For each model: observed, expected, their ratio and its two ends, each by group."""
    return {
        role: _totals(tally, cells, cells.group, len(tally.groups), level)
        for role, cells in _by_model(tally).items()
    } | {role: _amounts(tally.totals[role]) for role in _ROLES if role in tally.totals}


def _amounts(sums: Floats) -> Floats:
    """The totals of amounts have no interval, since nothing limits how much those vary."""
    people, mass, *both = sums
    observed, expected = np.array(both) * np.nan_to_num(ratio(people, mass))
    return np.array(
        [observed, expected, ratio(observed, expected), *np.full((2, len(mass)), np.nan)]
    )


def totals_form(model: ModelRole, found: Floats) -> Form:
    """The members of `ObservedAndExpected`."""
    observed = [int(count) if count.is_integer() else count for count in found[0].tolist()]
    names = "expected", "ratio", "lower", "upper"
    return {"model": model, "observed": observed, **dict(zip(names, found[1:], strict=True))}


def calibration_section(
    tally: CleanTally, spec: Spec, level: float, order: Indices
) -> Calibration | None:
    models = _by_model(tally)
    if tally.totals:
        pooled = ((r, tally.totals[r].sum(axis=1)[:, None]) for r in _ROLES if r in tally.totals)
        overall = [
            ObservedAndExpected(**records(totals_form(r, _amounts(s)))[0]) for r, s in pooled
        ]
        return Calibration(overall=overall, thresholds=[], curves=[])
    if not models:
        return None
    drawn = order[tally.rows[order] > 0][:GROUPS_DRAWN].tolist() if len(order) > 1 else []
    return Calibration(
        overall=[
            ObservedAndExpected(
                **records(totals_form(role, _totals(tally, cells, 0 * cells.group, 1, level)))[0]
            )
            for role, cells in models.items()
        ],
        thresholds=_THRESHOLDS.tolist(),
        curves=[_curves(tally, spec, group) for group in [None, *drawn]],
    )


def _by_model(tally: CleanTally) -> dict[ModelRole, ScoreCells]:
    return {role: tally.calibration[role] for role in _ROLES if role in tally.calibration}


def _sums(cells: ScoreCells, index: Indices, size: int) -> Floats:
    """The people at each index; and their weight, its positive part and its sum of scores."""
    columns = cells.people, cells.mass, cells.mass * cells.positive, cells.sums["score"]
    return np.array([sum_by(index, column, size) for column in columns])


def _totals(
    tally: CleanTally, cells: ScoreCells, group: Indices, groups: int, level: float
) -> Floats:
    people, mass, *sums = _sums(cells, group, groups)
    # Weights are scaled to a mean of 1 in each group, so that their unit does not matter.
    observed, expected = np.array(sums) * np.nan_to_num(ratio(people, mass))
    counts = np.array([observed, *np.full((2, groups), np.nan)])
    if tally.sampling.is_plain:
        counts[1:] = calibration.exact_interval(observed, people, level)
    with np.errstate(over="ignore"):
        return np.array([observed, expected, *ratio(counts, expected)])


def _curves(tally: CleanTally, spec: Spec, group: int | None) -> Curves:
    models, steps = [], SCORE_STEPS + 1
    for role, cells in _by_model(tally).items():
        # Other groups' cells go to one step more, which is cut off.
        [step] = (
            cells.steps if group is None else np.where(cells.group == group, cells.steps, steps)
        )
        people, mass, positives, expected = _sums(cells, step, steps + 1)[:, :steps]
        by_label = np.array([positives, mass - positives]) / mass.sum()
        reaching = np.cumsum(by_label[:, ::-1], axis=1)[:, ::-1]
        parts = zip(*calibration.reliability(people, mass, positives, expected), strict=True)
        models.append(
            ModelCurves(
                model=role,
                reliability=[
                    ReliabilityPoint(
                        rows=int(whole_people(size)), predicted=predicted, observed=observed
                    )
                    for size, predicted, observed in parts
                ],
                net_benefit=calibration.net_benefit(
                    reaching[0, _STEPS], reaching[1, _STEPS], _THRESHOLDS
                ).tolist(),
            )
        )
    return Curves(
        group=None if group is None else named(tally, spec, group),
        rows=round(people.sum()),
        treat_all=calibration.net_benefit(reaching[0, :1], reaching[1, :1], _THRESHOLDS).tolist(),
        models=models,
    )
