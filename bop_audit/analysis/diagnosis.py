"""Gather what the warnings speak of, beyond the fields of the result."""

from collections.abc import Iterator

import numpy as np

from bop_audit.analysis import break_even, gains
from bop_audit.analysis.gains import Assessment, named
from bop_audit.analysis.inequality import confusion_of
from bop_audit.analysis.row_methods import Dirichlet
from bop_audit.analysis.survey_methods import for_independent_rows
from bop_audit.arrays import Amounts, Flags
from bop_audit.explain.diagnostics import BoundDiagnostics, Diagnostics, Harm
from bop_audit.metrics.observations import Placements, RealGains
from bop_audit.metrics.obstacles import Obstacle
from bop_audit.schemas.spec import Spec
from bop_audit.stats.bounds import error_level
from bop_audit.tally.cleaned import CleanTally


def diagnose(
    tally: CleanTally, spec: Spec, assessments: list[Assessment], released: Flags
) -> Diagnostics:
    confusion = confusion_of(tally, spec) if assessments else None
    picked = gains.left_out_mass(tally, spec) if assessments else 0
    return Diagnostics(
        bounds=[_of_bounds(tally, spec, each) for each in assessments],
        harms=[] if confusion is None else [*_unguarded_harms(tally, spec, released)],
        left_out_share=picked and picked / (picked + tally.mass[tally.judged].sum()),
        only_class=None if confusion is None else _only_class(confusion),
        models_are_identical=bool(assessments) and _are_identical(tally, assessments[0]),
        scores_are_probabilities=tally.scores_are_probabilities,
    )


def _of_bounds(tally: CleanTally, spec: Spec, found: Assessment) -> BoundDiagnostics:
    method, sample = for_independent_rows(found.method), found.observed.sample
    unbounded = {}
    for code in dict.fromkeys(found.obstacle[found.judged & ~found.bounded].tolist()):
        at = np.flatnonzero(found.obstacle == code)
        unbounded[Obstacle(code)] = len(at), named(tally, spec, at[0])
    rounding = sample.rounding[found.judged] if isinstance(sample, Placements) else np.zeros(1)
    return BoundDiagnostics(
        unbounded=unbounded,
        has_bounds=bool(found.bounded.any()),
        has_weights=found.observed.weights is not None,
        loss_bound_is_estimated=isinstance(method, Dirichlet) and not method.loss_bound_is_known,
        largest_change=sample.largest if isinstance(sample, RealGains) else 1,
        rounding=np.fmax.reduce(rounding, initial=0),
        sufficient_promises=break_even.sufficient_promises(found),
    )


def _unguarded_harms(tally: CleanTally, spec: Spec, released: Flags) -> Iterator[Harm]:
    assert tally.models is not None
    for rate in spec.side_rates:
        if any(c.metric is rate.metric and c.threshold == rate.threshold for c in spec.conditions):
            continue
        seen = rate.observe(tally.models)
        if len(at := gains.harmed(seen, rate, error_level(spec.confidence))):
            first = at[released[at].argmax()]
            worst, risks = named(tally, spec, first), (seen.baseline_risk[first], seen.risk[first])
            yield Harm(rate.metric, len(at), worst, bool(released[first]), *risks)


def _only_class(confusion: Amounts) -> str | None:
    has_both_labels, predicted = confusion.sum(axis=(0, 2, 3)).all(), confusion.sum(axis=(0, 1))
    if not (has_both_labels and np.count_nonzero(predicted) == 1 and predicted.trace()):
        return None
    return "negative" if predicted[0, 0] else "positive"


def _are_identical(tally: CleanTally, found: Assessment) -> bool:
    models, seen = tally.models, found.observed
    if models is None or not tally.rows.any():
        return False
    if found.metric.reads_classes:
        mistakes = models.predicted[found.condition.threshold].mistakes
        return not (mistakes[:, 0, 1].any() or mistakes[:, 1, 0].any())
    if isinstance(seen.sample, RealGains):
        return not (np.nan_to_num(seen.gain).any() or seen.sample.squares.any())
    # Only no change of placement at all has the bin 0.
    changes = models.ranks is None or models.ranks.cells.steps[0].any()
    return bool(np.isfinite(seen.gain).any() and not changes)
