"""The `calibration` section, and each group's observed and expected positives."""

from typing import Any

import numpy as np

from bop_audit.analysis.figures import figures, named
from bop_audit.arrays import Floats, Indices, ratio, sum_by
from bop_audit.schemas.result_base import ModelRole
from bop_audit.schemas.result_calibration import Calibration, Curves, ModelCurves, ReliabilityPoint
from bop_audit.schemas.result_groups import ObservedAndExpected
from bop_audit.schemas.spec import Spec
from bop_audit.stats import calibration
from bop_audit.tally.cleaned import CleanTally, ScoreCells
from bop_audit.tally.shape import SCORE_STEPS

GROUPS_DRAWN = 8
_ROLES: tuple[ModelRole, ...] = ("generic", "personalized")
_STEPS = np.arange(2, SCORE_STEPS, 2)  # the thresholds 0.01, 0.02 and so on
_THRESHOLDS = _STEPS / SCORE_STEPS


def totals(tally: CleanTally, level: float) -> dict[ModelRole, Floats]:
    """For each model: observed, expected, their ratio and its two ends, each by group."""
    return {
        role: _totals(cells, cells.group, len(tally.groups), level)
        for role, cells in _by_model(tally).items()
    }


def total_records(model: ModelRole, found: Floats) -> list[dict[str, Any]]:
    names = "expected", "ratio", "lower", "upper"
    return [
        {"model": model, "observed": int(observed), **dict(zip(names, rest, strict=True))}
        for observed, *rest in figures(found.T)
    ]


def calibration_section(
    tally: CleanTally, spec: Spec, level: float, order: Indices
) -> Calibration | None:
    models = _by_model(tally)
    if not models:
        return None
    drawn = order[tally.rows[order] > 0][:GROUPS_DRAWN].tolist() if len(order) > 1 else []
    return Calibration(
        overall=[
            ObservedAndExpected(**total_records(role, _totals(cells, 0 * cells.group, 1, level))[0])
            for role, cells in models.items()
        ],
        thresholds=_THRESHOLDS.tolist(),
        curves=[_curves(tally, spec, group) for group in [None, *drawn]],
    )


def _by_model(tally: CleanTally) -> dict[ModelRole, ScoreCells]:
    return {role: tally.calibration[role] for role in _ROLES if role in tally.calibration}


def _sums(cells: ScoreCells, index: Indices, size: int) -> Floats:
    """The rows, positives and sum of probabilities at each index."""
    columns = cells.count, cells.count * cells.positive, cells.sums["score"]
    return np.array([sum_by(index, column, size) for column in columns])


def _totals(cells: ScoreCells, group: Indices, groups: int, level: float) -> Floats:
    rows, observed, expected = _sums(cells, group, groups)
    counts = np.array([observed, *calibration.exact_interval(observed, rows, level)])
    with np.errstate(over="ignore"):
        return np.array([observed, expected, *ratio(counts, expected)])


def _curves(tally: CleanTally, spec: Spec, group: int | None) -> Curves:
    models, steps = [], SCORE_STEPS + 1
    for role, cells in _by_model(tally).items():
        # Other groups' cells go to one step more, which is cut off.
        [step] = (
            cells.steps if group is None else np.where(cells.group == group, cells.steps, steps)
        )
        rows, positives, expected = _sums(cells, step, steps + 1)[:, :steps]
        people = rows.sum()
        reaching = np.cumsum([positives[::-1], (rows - positives)[::-1]], axis=1)[:, ::-1] / people
        parts = zip(*calibration.reliability(rows, positives, expected), strict=True)
        models.append(
            ModelCurves(
                model=role,
                reliability=[
                    ReliabilityPoint(rows=int(size), predicted=predicted, observed=observed)
                    for size, predicted, observed in parts
                ],
                net_benefit=calibration.net_benefit(
                    reaching[0, _STEPS], reaching[1, _STEPS], _THRESHOLDS
                ).tolist(),
            )
        )
    return Curves(
        group=None if group is None else named(tally, spec, group),
        rows=int(people),
        treat_all=calibration.net_benefit(reaching[0, :1], reaching[1, :1], _THRESHOLDS).tolist(),
        models=models,
    )
