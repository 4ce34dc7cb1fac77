"""How many rows a group needs for the melded test to pass, at given true rates."""

import math

import numpy as np
from scipy import special

from bop_audit.arrays import Flags, Floats
from bop_audit.stats import melded, melded_saddlepoint
from bop_audit.stats.bounds import Level

MAX_ROWS = 2.0**53


def rows_for_power(up: float, down: float, *, required: float, level: float, miss: float) -> float:
    """A size at which one group reaches the power, while a slightly smaller size does not.

    The answer is infinite if it would exceed `MAX_ROWS`.

    Args:
        up: The chance that a row is helped.
        down: The chance that a row is hurt.
        required: The gain that a group must exceed.
        level: The test's chance of passing a group that gains no more than `required`.
        miss: The allowed chance that the group fails the test, which is 1 − power.

    If 6% of rows are helped and 4% hurt, this many rows pass four times in five:

    >>> rows_for_power(0.06, 0.04, required=0, level=0.05, miss=0.2)
    1629
    """
    guess = approximate_rows(
        np.array([up]), np.array([down]), required=required, level=level, miss=miss, rounds=7
    )[0]
    # Past this many expected disagreements, the approximation's power is within 0.03 of the exact
    # sum. A smaller `miss`, as with many groups, needs more of them. At a required gain of 0 the
    # exact sum is cheap, so it is used for longer.
    exact_up_to = np.clip(160 * special.ndtri(miss) ** 2, 2000 if required == 0 else 150, 4000)
    if guess == math.inf or guess * (up + down) > exact_up_to:
        return float(guess)

    def enough(rows: int) -> bool:
        """Whether a size reaches the power.

        Args:
            rows: The size to try.
        """
        return rows > 0 and _chance_of_missing(rows, up, down, required, level, miss) <= miss

    # Step away from the guess until the answer is enclosed, and then bisect.
    step = 1 + int(guess) // 64
    if enough(int(guess)):
        low, high = int(guess) - step, int(guess)
        while enough(low):
            step *= 4
            low, high = max(low - step, 0), low
    else:
        low, high = int(guess), int(guess) + step
        while not enough(high):
            step *= 4
            low, high = high, high + step
            if high > MAX_ROWS:
                return math.inf
    while high - low > max(1, high // 4000):
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def approximate_rows(
    up: Floats, down: Floats, *, required: float, level: Level, miss: float, rounds: int = 4
) -> Floats:
    """A quick estimate of `rows_for_power`, for many groups at once.

    It finds the size at which an unlucky sample, one at the `miss` quantile, just passes.

    Args:
        up: Each group's chance that a row is helped.
        down: Each group's chance that a row is hurt.
        required: The gain that a group must exceed.
        level: The test's chance of passing a group that gains no more than `required`.
        miss: The allowed chance that the group fails the test, which is 1 − power.
        rounds: How often the search is narrowed. Four rounds leave a range of under 0.4%.

    >>> up, down = np.array([0.06, 0.08]), np.array([0.04, 0.02])
    >>> approximate_rows(up, down, required=0, level=0.05, miss=0.2).round(-1).tolist()
    [1630.0, 190.0]
    """
    # The test weighs a helped and a hurt row by their likelihood ratio against the null.
    null_up, null_down = _nearest_null(up, down, required)
    critical, quantile = -special.ndtri(level), special.ndtri(miss)
    gain = up - down
    margin = np.maximum(gain - required, 1e-30)
    variance = np.maximum(up + down - gain**2, 0)
    noise = critical * np.sqrt(np.maximum(null_up + null_down - required**2, 0))
    noise = np.maximum(noise - quantile * np.sqrt(variance), 0)
    # The normal formula, with a continuity correction, brackets the answer.
    guess = np.minimum(((noise + np.sqrt(noise**2 + 4 * margin)) / (2 * margin)) ** 2, 4 * MAX_ROWS)

    safe_variance = np.maximum(variance, 1e-300)
    skew = (gain - 3 * gain * (up + down) + 2 * gain**3) / safe_variance * (quantile**2 - 1) / 6
    up_part, down_part = up * (1 - gain) / safe_variance, down * (1 + gain) / safe_variance
    only_one_kind = (up == 0) | (down == 0)

    def enough(rows: Floats) -> Flags:
        """Whether the unlucky sample passes at each size.

        Args:
            rows: The sizes to try, as `[try, group]`.
        """
        shortfall = quantile * np.sqrt(rows * variance) + skew
        helped = np.minimum(np.maximum(rows * up + shortfall * up_part, 0), rows)
        hurt = np.minimum(np.maximum(rows * down - shortfall * down_part, 0), rows - helped)
        # With one kind of disagreement there is no averaging over the steps between counts.
        helped, hurt = np.where(only_one_kind, np.round([helped, hurt]), [helped, hurt])
        levels = np.broadcast_to(level, rows.shape).ravel()
        passed = _passes(helped.ravel(), hurt.ravel(), rows.ravel(), required, levels, doubt=0)
        return passed.reshape(rows.shape)

    # Each round tries four sizes at once, and keeps a fifth of the range on a logarithmic scale.
    high, span = guess * 3, 9.0
    for _ in range(rounds):
        span **= 1 / 5
        tried = np.ceil(high / span ** np.arange(1, 5)[:, None])
        high = high / span ** np.logical_and.accumulate(enough(tried)).sum(axis=0)
    return np.where(high > MAX_ROWS, np.inf, np.ceil(high))


def _nearest_null(up: Floats, down: Floats, required: float) -> tuple[Floats, Floats]:
    """The likeliest chances of being helped and hurt that give a gain of exactly `required`.

    The formula is from Tango, Statistics in Medicine 17 (1998).

    Args:
        up: The chance that a row is helped.
        down: The chance that a row is hurt.
        required: The gain that a group must exceed.

    >>> np.round(_nearest_null(np.array([0.06]), np.array([0.04]), 0), 4).tolist()
    [[0.05], [0.05]]
    """
    linear = required * (2 - up + down) - up - down
    null_down = (
        np.sqrt(np.maximum(linear**2 + 8 * down * required * (1 - required), 0)) - linear
    ) / 4
    return null_down + required, null_down


def _chance_of_missing(
    rows: int, up: float, down: float, required: float, level: float, miss: float
) -> float:
    """The chance that a group fails the test: a sum, over the number hurt, of too few helped.

    Args:
        rows: The group's size.
        up: The chance that a row is helped.
        down: The chance that a row is hurt.
        required: The gain that a group must exceed.
        level: The test's chance of passing a group that gains no more than `required`.
        miss: The chance that the result will be compared with. Counts that are far less likely than
            this are left out of the sum.

    >>> round(_chance_of_missing(1000, 0.06, 0.04, 0, 0.05, 0.2), 2)
    0.4
    """
    deviations = 5 + abs(special.ndtri(miss))
    first, last = _likely_counts(rows, down, deviations)
    hurt = np.arange(first, last + 1.0)
    not_hurt = rows - hurt
    sizes = np.full(len(hurt), float(rows))
    fewest, most = _likely_counts(rows, up, deviations)
    # For each number hurt, bisect for the fewest helped that pass.
    failing, needed = np.minimum(fewest, not_hurt) - 1, np.minimum(most, not_hurt) + 1
    # At a required gain of 0 that number is a negative binomial quantile, so the first tries are
    # placed at an approximation of it.
    critical = -special.ndtri(level)
    estimate = np.ceil(hurt + 1 + critical * np.sqrt(2 * hurt + 2) + critical**2 / 2)
    tries = iter([estimate, estimate + 1, estimate + 2] if required == 0 else [])
    while (unsolved := needed - failing > 1).any():
        middle = np.clip(next(tries, (failing + needed) // 2), failing + 1, needed - 1)[unsolved]
        passed = _passes(middle, hurt[unsolved], sizes[unsolved], required, level, doubt=0.05)
        failing[unsolved] = np.where(passed, failing[unsolved], middle)
        needed[unsolved] = np.where(passed, middle, needed[unsolved])
    up_if_not_hurt = min(1.0, up / (1 - down))
    too_few = special.betaincc(
        np.maximum(needed, 1), np.maximum(not_hurt - needed + 1, 1), up_if_not_hurt
    )
    too_few = np.where(needed > not_hurt, 1, np.where(needed == 0, 0, too_few))
    log_ways = -math.log(rows + 1) - special.betaln(not_hurt + 1, hurt + 1)
    weights = np.exp(log_ways + special.xlogy(hurt, down) + special.xlog1py(not_hurt, -down))
    return float(np.average(too_few, weights=weights))


def _likely_counts(rows: int, chance: float, deviations: float) -> tuple[float, float]:
    """The least and the greatest count that a binomial variable is likely to take.

    Args:
        rows: The number of trials.
        chance: Each trial's chance of success.
        deviations: How many standard deviations to cover on each side. More is added for skew.

    >>> _likely_counts(100, 0.5, 3)
    (32.0, 68.0)
    """
    mean = rows * chance
    half_width = deviations * math.sqrt(mean * (1 - chance)) + deviations**2 / 3 * (chance > 0)
    least, greatest = math.floor(mean - half_width), math.ceil(mean + half_width)
    return float(max(0, least)), float(min(rows, greatest))


def _passes(
    helped: Floats, hurt: Floats, rows: Floats, required: float, level: Level, doubt: float
) -> Flags:
    """Whether each sample passes the melded test, judged by the saddlepoint where that is safe.

    Args:
        helped, hurt, rows: Each sample's counts, which need not be whole numbers.
        required: The gain that a group must exceed.
        level: The test's chance of passing a group that gains no more than `required`.
        doubt: A sample whose normal score is this close to the critical one is tested exactly.

    >>> helped, hurt, rows = np.array([[60.0, 25], [20, 20], [1000, 1000]])
    >>> _passes(helped, hurt, rows, 0, 0.05, doubt=0.05).tolist()
    [True, False]
    """
    # The approximation does not hold where nobody is helped, but there the exact form is quick.
    any_helped, level = helped > 0, np.broadcast_to(level, len(helped))
    gains = np.full(np.count_nonzero(any_helped), required)
    gap = np.zeros(len(helped))
    score, _ = melded_saddlepoint.normal_score(
        helped[any_helped], hurt[any_helped], rows[any_helped], gains > 0, gains
    )
    gap[any_helped] = score - special.ndtri(level[any_helped])
    passed = gap < 0
    unsure = (np.abs(gap) <= doubt) & (any_helped | (required < 0))
    if unsure.any():
        p_value = melded.cdf(helped[unsure], hurt[unsure], rows[unsure], required)
        passed[unsure] = p_value < level[unsure]
    return passed
