"""Which promise in the spec would turn these rows into a certificate?"""

from dataclasses import replace

import numpy as np

from bop_audit.analysis import gains
from bop_audit.analysis.gains import Assessment
from bop_audit.analysis.methods import methods_for
from bop_audit.analysis.row_methods import Dirichlet
from bop_audit.analysis.survey_methods import Clustered, for_independent_rows
from bop_audit.metrics.definition import Condition
from bop_audit.metrics.observations import Placements, RealGains
from bop_audit.metrics.obstacles import Obstacle
from bop_audit.stats import dirichlet


def break_even_difference(found: Assessment) -> float | None:
    """The largest `max_difference` under which every judged group would be certified."""
    method = for_independent_rows(found.method)
    if not (isinstance(method, Dirichlet) and _all_seem_to_pass(found)):
        return None
    if found.metric.is_rate or method.lacking not in (Obstacle.NONE, Obstacle.NO_LOSS_BOUND):
        return None
    at = np.flatnonzero(found.judged)
    least, levels = _least_bound(found), found.lower_levels[at]
    largest = dirichlet.break_even(method.bins.of(at), least, required=found.required, level=levels)
    if largest is None or not isinstance(found.method, Clustered):
        return largest
    return largest if _passes(found, replace(found.condition, max_difference=largest)) else None


def sufficient_promises(found: Assessment) -> tuple[str, ...]:
    """With weights: the fields whose tightest promises would give the missing certificate."""
    sample, condition = found.observed.sample, found.condition
    is_open = found.observed.weights and not (condition.max_weight or condition.asymptotic)
    if not (is_open and found.verdict == "inconclusive" and _all_seem_to_pass(found)):
        return ()
    assert isinstance(sample, RealGains | Placements)
    parts = [sample.bins] if isinstance(sample, RealGains) else [sample.negatives, sample.positives]
    heaviest = max(float(bins.heaviest.max()) for bins in parts if bins.heaviest is not None)
    condition = replace(condition, max_weight=heaviest)
    if _passes(found, condition):
        return ("max_weight",)
    both = replace(condition, max_difference=_least_bound(found))
    is_enough = isinstance(sample, RealGains) and _passes(found, both)
    return ("max_weight", "max_difference") if is_enough else ()


def _least_bound(found: Assessment) -> float:
    """Where the models agree on every row, only a negative required gain gives a scale."""
    sample = found.observed.sample
    return (sample.largest or -found.required) if isinstance(sample, RealGains) else 1


def _all_seem_to_pass(found: Assessment) -> bool:
    are_above = np.all(found.observed.gain[found.judged] > found.required)
    return bool(are_above) and _least_bound(found) > 0 and not found.doubted


def _passes(found: Assessment, condition: Condition) -> bool:
    method = methods_for(found.observed, condition, found.judged_rows)[0]
    return gains.reassess(found, method).verdict == "certified"
