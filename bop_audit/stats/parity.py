"""Groups' rates with Wilson's (1927) intervals, and the gaps between groups."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bop_audit.arrays import Counts, Floats, ratio

RATES = ("selection_rate", "true_positive_rate", "false_positive_rate", "precision")


@dataclass(frozen=True)
class Gaps:
    """As Fairlearn defines them, except that a rate with no denominator is left out."""

    demographic_parity_difference: float
    demographic_parity_ratio: float
    equal_opportunity_difference: float
    equalized_odds_difference: float


def rates(confusion: Counts, level: float) -> Floats:
    """From `[group, label, prediction]` to `[estimate | lower | upper, RATES, group]`."""
    (true_out, false_in), (false_out, true_in) = confusion.transpose(1, 2, 0)
    selected, positives, negatives = true_in + false_in, true_in + false_out, false_in + true_out
    hits = np.array([selected, true_in, false_in, true_in])
    trials = np.array([positives + negatives, positives, negatives, selected])
    return wilson(hits, trials, level)


def wilson(hits: Counts, trials: Counts, level: float) -> Floats:
    """The share and its two-sided interval, stacked on a new first axis."""
    z = -special.ndtri(level / 2)
    share = ratio(hits, trials)
    reach = z * np.sqrt(share * (trials - hits) + z * z / 4)
    lower, upper = (hits + z * z / 2 + np.array([-reach, reach])) / (trials + z * z)
    # The ends are exact at shares of 0 and 1, where rounding could leave them a hair off.
    return np.array([share, np.clip(lower, 0, share), np.clip(upper, share, 1)])


def gaps(estimates: Floats) -> Gaps:
    """From the estimates `[RATES, group]`."""
    highest, lowest = np.fmax.reduce(estimates, axis=1), np.fmin.reduce(estimates, axis=1)
    selection, true_positive, false_positive, _ = (highest - lowest).tolist()
    return Gaps(
        demographic_parity_difference=selection,
        demographic_parity_ratio=float(ratio(lowest[0], highest[0])),
        equal_opportunity_difference=true_positive,
        equalized_odds_difference=float(np.fmax(true_positive, false_positive)),
    )
