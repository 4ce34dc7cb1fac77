"""Groups' rates with Wilson's (1927) intervals, and the gaps between groups."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bop_audit.arrays import Amounts, Floats, ratio

RATES = ("selection_rate", "true_positive_rate", "false_positive_rate", "precision")


@dataclass(frozen=True)
class Gaps:
    """As Fairlearn defines them, except that a rate with no denominator is left out."""

    demographic_parity_difference: float
    demographic_parity_ratio: float
    equal_opportunity_difference: float
    equalized_odds_difference: float


def fractions(confusion: Amounts) -> tuple[Amounts, Amounts]:
    """The numerators and the denominators of `RATES`, each as `[rate, group]`.

    Args:
        confusion: Counts by `[group, label, prediction]`, where 1 is the positive class.

    >>> hits, trials = fractions(np.array([[[40, 10], [20, 30]]]))
    >>> (hits / trials)[:, 0].tolist()
    [0.4, 0.6, 0.2, 0.75]
    """
    true_negatives, false_positives = confusion[:, 0].T
    false_negatives, true_positives = confusion[:, 1].T
    selected = true_positives + false_positives
    positives, negatives = true_positives + false_negatives, false_positives + true_negatives
    hits = np.array([selected, true_positives, false_positives, true_positives])
    trials = np.array([positives + negatives, positives, negatives, selected])
    return hits, trials


def wilson(hits: Amounts, trials: Amounts, level: float) -> Floats:
    """A share and the ends of its two-sided interval, stacked on a new first axis.

    Args:
        hits: The number of successes.
        trials: The number of trials. Where it is 0, all three figures are NaN.
        level: The chance that an interval may miss, such as 0.05.

    >>> wilson(np.array([30]), np.array([100]), 0.05).round(3).ravel().tolist()
    [0.3, 0.219, 0.396]
    """
    z = -special.ndtri(level / 2)
    share = ratio(hits, trials)
    half_width = z * np.sqrt(share * (trials - hits) + z * z / 4)
    lower, upper = (hits + z * z / 2 + np.array([-half_width, half_width])) / (trials + z * z)
    # The ends are exact at shares of 0 and 1, where rounding could leave them a hair off.
    return np.array([share, np.clip(lower, 0, share), np.clip(upper, share, 1)])


def gaps(estimates: Floats) -> Gaps:
    """How far apart the groups with the highest and the lowest rates are.

    Args:
        estimates: `[rate, group]`, with the rates in the order of `RATES`. NaN is left out.

    >>> found = gaps(np.array([[0.25, 0.5], [0.5, 0.625], [0.125, 0.5], [0.75, 0.5]]))
    >>> found.demographic_parity_ratio, found.equalized_odds_difference
    (0.5, 0.375)
    """
    highest, lowest = np.fmax.reduce(estimates, axis=1), np.fmin.reduce(estimates, axis=1)
    selection, true_positive, false_positive, _ = (highest - lowest).tolist()
    return Gaps(
        demographic_parity_difference=selection,
        demographic_parity_ratio=float(ratio(lowest[0], highest[0])),
        equal_opportunity_difference=true_positive,
        equalized_odds_difference=float(np.fmax(true_positive, false_positive)),
    )
