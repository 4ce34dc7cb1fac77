"""Which ways to bound gains suit a metric's observations."""

from dataclasses import replace
from typing import assert_never

from bop_audit.analysis import unseen
from bop_audit.analysis.row_methods import (
    AucDirichlet,
    DeLong,
    Dirichlet,
    Melded,
    Method,
    Student,
    TwoArms,
)
from bop_audit.analysis.survey_methods import Clustered, SurveyT
from bop_audit.arrays import Amounts, Floats
from bop_audit.metrics.definition import Condition
from bop_audit.metrics.observations import Arms, Disagreements, Observed, Placements, RealGains
from bop_audit.metrics.obstacles import LOSS_FACTOR, MIN_AUDIT_ROWS, Obstacle


def methods_for(observed: Observed, condition: Condition, audit_rows: int) -> list[Method]:
    """The first is the one that sets the verdict.

    `audit_rows` counts the rows of all judged groups, also where only slices are observed.
    """
    methods: list[Method]
    rarer_label_rows: Amounts | None = None
    match observed.sample:
        case Disagreements() as counts:
            methods = [Melded(observed, counts)]
        case RealGains() as gains:
            rarer_label_rows = gains.rarer_label_rows
            methods = [_dirichlet(observed, gains, condition, audit_rows), Student(observed, gains)]
        case Placements() as placements:
            textbook = DeLong(observed, placements)
            methods = [_auc_dirichlet(observed, placements, condition, audit_rows), textbook]
            rarer_label_rows = textbook.rarer_label_rows() if observed.survey else None
        case Arms() as arms:
            methods = [TwoArms(observed, arms)]
        case other:
            assert_never(other)
    if (survey := observed.survey) is not None:
        student = SurveyT(observed, survey, rarer_label_rows, condition.loss_bound)
        own = methods[0]
        methods = [Clustered(own, student, survey.clusters) if survey.clusters else own, student]
    return methods[::-1] if condition.asymptotic else methods


def _dirichlet(
    observed: Observed, gains: RealGains, condition: Condition, audit_rows: int
) -> Dirichlet:
    known = unseen.known_loss_bound(condition, gains, observed.rows, audit_rows)
    lacking = _lacking(observed, condition, audit_rows, has_loss_bound=known is not None)
    [bins] = unseen.in_pseudo_weights([gains.bins], _pseudo_weight(observed, condition))
    return Dirichlet(
        observed,
        gains,
        bins,
        loss_bound=known or LOSS_FACTOR * gains.largest,
        loss_bound_is_known=known is not None,
        weight_is_known=observed.weights is None or condition.max_weight is not None,
        lacking=lacking if gains.is_binned else Obstacle.OLD_TALLY,
    )


def _auc_dirichlet(
    observed: Observed, placements: Placements, condition: Condition, audit_rows: int
) -> AucDirichlet:
    classes = [placements.negatives, placements.positives]
    negatives, positives = unseen.in_pseudo_weights(classes, _pseudo_weight(observed, condition))
    return AucDirichlet(
        observed,
        replace(placements, negatives=negatives, positives=positives),
        lacking=_lacking(observed, condition, audit_rows, has_loss_bound=True),
    )


def _lacking(
    observed: Observed, condition: Condition, audit_rows: int, *, has_loss_bound: bool
) -> Obstacle:
    """The limit that the spec must give, since the audit is too small to estimate it."""
    if audit_rows >= MIN_AUDIT_ROWS:
        return Obstacle.NONE
    if observed.weights is None or _pseudo_weight(observed, condition) is not None:
        return Obstacle.NONE if has_loss_bound else Obstacle.NO_LOSS_BOUND
    return Obstacle.NO_MAX_WEIGHT if has_loss_bound else Obstacle.NEITHER_LIMIT


def _pseudo_weight(observed: Observed, condition: Condition) -> Floats | float | None:
    return observed.follow_up.pseudo_weight if observed.follow_up else condition.max_weight
