"""Bounds and an alarm that keep their error rates however often one looks at a growing sample.

The bounds are a confidence sequence: Howard, Ramdas, McAuliffe and Sekhon (2021), in the form of
Choe and Ramdas, "Comparing Sequential Forecasters". The alarm is an e-detector: Shin, Ramdas and
Rinaldo. Gains are divided by the loss bound, so they lie in [−1, 1]. For a gain x with mean μ,

    exp(λ (x − μ) − ψ x²),   where ψ = −ln(1 − λ) − λ and 0 < λ < 1,

has a mean of at most 1. So its product over the rows, the *evidence*, ever reaches 1/level with a
chance of at most that level. The best stake λ is unknown, so the evidence is averaged over twelve.

Every array has an entry for each group, under one metric. Totals and bounds are in its own unit.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from bop_audit.arrays import Flags, Floats, ratio
from bop_audit.stats.bounds import Bounds, on_tested_side

_STAKES: Floats = 0.9 * 2.0 ** -np.arange(12)
_PENALTIES: Floats = -np.log1p(-_STAKES) - _STAKES
_FIRST_GROUPS_SHARE = 0.9


@dataclass(frozen=True)
class Totals:
    """Each group's number of rows, the sum of their gains, and the sum of the gains' squares."""

    rows: Floats
    gains: Floats
    squares: Floats

    def mean_gain(self) -> Floats:
        """Each group's mean gain, and NaN for one without rows.

        >>> Totals(np.array([500.0]), np.array([12.0]), np.array([48.0])).mean_gain().tolist()
        [0.024]
        """
        return ratio(self.gains, self.rows)


@dataclass(frozen=True)
class State:
    """All that is kept of the batches so far. Its size depends only on the number of groups."""

    totals: Totals
    log_detectors: Floats  # a row for each group and a column for each stake; −inf at first
    alarmed: Flags  # an alarm stays on


@dataclass(frozen=True)
class Findings:
    """A group with neither flag is inconclusive. None has both."""

    certified: Flags
    violated: Flags


def shares(first: int, late: int = 0, *, conditions: int = 1) -> Floats:
    """Each group's share of the chance of a false `violated`, under each condition.

    A group's share never changes, and all shares add up to less than 1 however many groups come.

    Args:
        first: The number of groups that were expected or in the first batch.
        late: The number that appeared later. They follow in that order; within one batch, in any
            order that does not depend on their gains.
        conditions: The number of metrics that are monitored, guards included.

    >>> shares(2, 2).round(4).tolist()
    [0.45, 0.45, 0.05, 0.0167]
    """
    place = np.arange(1.0, late + 1)
    of_first = np.full(first, _FIRST_GROUPS_SHARE) / first
    of_late = (1 - _FIRST_GROUPS_SHARE) / (place * (place + 1))
    each: Floats = np.concatenate([of_first, of_late]) / conditions
    return each


def start(groups: int = 0) -> State:
    """The state before any batch.

    Args:
        groups: The number of groups that are known already.

    >>> start(2).totals.rows.tolist()
    [0.0, 0.0]
    """
    totals = Totals(np.zeros(groups), np.zeros(groups), np.zeros(groups))
    return State(totals, np.full((groups, len(_STAKES)), -np.inf), np.zeros(groups, dtype=bool))


def update(
    state: State,
    batch: Totals,
    *,
    required: float,
    loss_bound: float,
    horizon: int,
    alarm_level: Floats | float,
) -> State:
    """The state after one more batch.

    Args:
        state: The state before it.
        batch: The state's groups in their order, with zeros for those that it lacks, and then any
            new groups.
        required: The gain that every group must keep.
        loss_bound: No row's gain may lie further from 0 than this.
        horizon: The number of batches over which `alarm_level` holds. After that, the chance of a
            false alarm grows in proportion.
        alarm_level: Each group's chance of a false alarm: δ times its share.

    Of 500 rows, 10 are helped and 60 are hurt:

    >>> batch = Totals(np.array([500.0]), np.array([-50.0]), np.array([70.0]))
    >>> after = update(start(), batch, required=0, loss_bound=1, horizon=100, alarm_level=0.045)
    >>> after.alarmed.tolist()
    [True]
    """
    new = start(len(batch.rows) - len(state.alarmed))
    totals = Totals(
        np.concatenate([state.totals.rows, new.totals.rows]) + batch.rows,
        np.concatenate([state.totals.gains, new.totals.gains]) + batch.gains,
        np.concatenate([state.totals.squares, new.totals.squares]) + batch.squares,
    )
    # Each batch starts a new bet that harm begins here. Where nothing happens no bet is ever lost,
    # so such batches start none: their stakes alone would add up to an alarm.
    eventful = (batch.rows > 0) & ((batch.squares > 0) | (required > 0))
    fresh = np.where(eventful, -np.log(horizon), -np.inf)[:, None]
    staked = np.logaddexp(np.concatenate([state.log_detectors, new.log_detectors]), fresh)
    detectors = staked + _log_winnings(
        batch.rows * required - batch.gains, batch.squares, loss_bound
    )
    sounds = _log_mean(detectors) >= -np.log(alarm_level)
    return State(totals, detectors, np.concatenate([state.alarmed, new.alarmed]) | sounds)


def log_alarm_evidence(state: State) -> Floats:
    """The logarithm of each group's evidence of harm. Its alarm sounds from −ln(`alarm_level`) up.

    Args:
        state: The state after the latest batch.

    >>> batch = Totals(np.array([500.0]), np.array([12.0]), np.array([48.0]))
    >>> after = update(start(), batch, required=0, loss_bound=1, horizon=100, alarm_level=0.045)
    >>> log_alarm_evidence(after).round(3).tolist()
    [-5.137]
    """
    return _log_mean(state.log_detectors)


def findings(
    state: State,
    *,
    required: float,
    loss_bound: float,
    level: Floats | float,
    upper_level: Floats | float,
) -> Findings:
    """Each group's finding. It agrees with `bounds`, except that an alarm makes it `violated`.

    Args:
        state: The state after the latest batch.
        required, loss_bound, level, upper_level: As in `bounds`.

    >>> batch = Totals(np.array([500.0, 500]), np.array([50.0, 2]), np.array([70.0, 70]))
    >>> after = update(start(), batch, required=0, loss_bound=1, horizon=100, alarm_level=0.0225)
    >>> findings(after, required=0, loss_bound=1, level=0.05, upper_level=0.0225).certified.tolist()
    [True, False]
    """
    above, below = _log_evidence(state.totals, required, loss_bound)
    certified = (above > -np.log(level)) & ~state.alarmed
    return Findings(certified, (below > -np.log(upper_level)) | state.alarmed)


def bounds(
    totals: Totals,
    *,
    required: float,
    loss_bound: float,
    level: Floats | float,
    upper_level: Floats | float,
) -> Bounds:
    """Bounds on each group's mean gain over all its rows so far, even if that gain drifts.

    A group without rows gets the widest, ±`loss_bound`. The p-value too holds at any look.

    Args:
        totals: The totals of all batches so far.
        required: The gain that a group must exceed.
        loss_bound: No row's gain may lie further from 0 than this.
        level: The chance that a group's lower bound ever lies above its true mean gain.
        upper_level: The chance that each group's upper bound ever lies below it: δ times its share.

    Of 500 rows, 30 are helped and 18 are hurt, which is a gain of 0.024:

    >>> totals = Totals(np.array([500.0]), np.array([12.0]), np.array([48.0]))
    >>> found = bounds(totals, required=0, loss_bound=1, level=0.05, upper_level=0.045)
    >>> np.concatenate([found.lower, found.upper]).round(4).tolist()
    [-0.0289, 0.0775]
    """
    targets = np.empty((2, len(totals.rows)))
    targets[0], targets[1] = -np.log(level), -np.log(upper_level)
    squares = np.tile(totals.squares / loss_bound**2, 2)
    margins = loss_bound * _surplus_needed(squares, targets.ravel()).reshape(2, -1)
    # An upper bound is a lower bound on the negated gains. `fmax` passes over the NaN of no rows.
    sums = np.array([totals.gains, -totals.gains])
    lowest = np.fmax(ratio(sums - margins, totals.rows), -loss_bound)
    above, below = _log_evidence(totals, required, loss_bound)
    lower = on_tested_side(lowest[0], above > targets[0], required)
    upper = -on_tested_side(lowest[1], below > targets[1], -required)
    return Bounds(lower + 0.0, upper + 0.0, np.exp(-np.maximum(above, 0)))


def _log_winnings(surplus: Floats, squares: Floats, loss_bound: float) -> Floats:
    """The logarithm of each group's evidence at each stake.

    Args:
        surplus: How far each group's sum of gains lies beyond the tested one, on the side bet on.
        squares: The sum of the squares of its gains.
        loss_bound: The largest possible size of a gain.
    """
    return np.outer(surplus / loss_bound, _STAKES) - np.outer(squares / loss_bound**2, _PENALTIES)


def _log_mean(logs: Floats) -> Floats:
    """The logarithm of the mean over the stakes.

    Args:
        logs: Logarithms, with a row for each group and a column for each stake.
    """
    total: Floats = np.logaddexp.reduce(logs, axis=1)
    return total - float(np.log(len(_STAKES)))


def _log_evidence(totals: Totals, required: float, loss_bound: float) -> tuple[Floats, Floats]:
    """The logarithms of the evidence that each mean gain is above `required`, and that it is below.

    Args:
        totals, required, loss_bound: As in `bounds`.
    """
    surplus = totals.gains - totals.rows * required
    above, below = (_log_winnings(side * surplus, totals.squares, loss_bound) for side in (1, -1))
    return _log_mean(above), _log_mean(below)


def _surplus_needed(squares: Floats, target: Floats) -> Floats:
    """The surplus at which the logarithm of the evidence meets a target, for a loss bound of 1.

    Args:
        squares: The sums of squared gains. There must be none or several, or SciPy takes a scalar.
        target: The logarithm of 1/level for each.
    """
    if not len(squares):
        return squares
    # Here one stake alone would suffice. The curve is convex, so Newton's steps only fall from it.
    alone = (target + np.log(len(_STAKES)))[:, None] + np.outer(squares, _PENALTIES)
    most: Floats = (alone / _STAKES).min(axis=1)

    def miss(fraction: Floats) -> Floats:
        """How far the logarithm of the evidence is above the target.

        Args:
            fraction: The surplus as a part of `most`, since SciPy's tolerance is not relative.
        """
        return _log_mean(_log_winnings(fraction * most, squares, 1)) - target

    def slope(fraction: Floats) -> Floats:
        """The derivative of `miss`.

        Args:
            fraction: As in `miss`.
        """
        weights: Floats = special.softmax(_log_winnings(fraction * most, squares, 1), axis=1)
        return most * (weights @ _STAKES)

    return most * optimize.newton(miss, np.ones(len(most)), slope, tol=1e-12)
