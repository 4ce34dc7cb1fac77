"""How many rows a group needs for the melded test to pass, at given true rates.

`up` and `down` are the chances that a row is helped and hurt; `miss` is 1 − power.
"""

import math

import numpy as np
from scipy import special

from bop_audit.arrays import Flags, Floats
from bop_audit.stats import melded, melded_saddlepoint

MAX_ROWS = 2.0**53


def rows_for_power(up: float, down: float, *, required: float, level: float, miss: float) -> float:
    """A size that reaches the power, where a slightly smaller one does not. Infinite if huge."""
    guess = approximate_rows(
        np.array([up]), np.array([down]), required=required, level=level, miss=miss, rounds=7
    )[0]
    # Past this many expected disagreements the approximation's power is within 0.03. Many groups
    # push it further into the tail, where it needs more; at 0 the sum is cheap, so it goes on.
    summed = np.clip(160 * special.ndtri(miss) ** 2, 2000 if required == 0 else 150, 4000)
    if guess == math.inf or guess * (up + down) > summed:
        return float(guess)

    def enough(rows: int) -> bool:
        return rows > 0 and _chance_of_missing(rows, up, down, required, level, miss) <= miss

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
    up: Floats, down: Floats, *, required: float, level: float, miss: float, rounds: int = 4
) -> Floats:
    """For many groups at once: the size at which a sample at the `miss` quantile just passes."""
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

    safe = np.maximum(variance, 1e-300)
    skew = (gain - 3 * gain * (up + down) + 2 * gain**3) / safe * (quantile**2 - 1) / 6
    up_part, down_part = up * (1 - gain) / safe, down * (1 + gain) / safe
    one_kind = (up == 0) | (down == 0)

    def enough(rows: Floats) -> Flags:
        shortfall = quantile * np.sqrt(rows * variance) + skew
        h = np.minimum(np.maximum(rows * up + shortfall * up_part, 0), rows)
        u = np.minimum(np.maximum(rows * down - shortfall * down_part, 0), rows - h)
        # With one kind of disagreement there is no averaging over the steps between counts.
        h, u = np.where(one_kind, np.round([h, u]), [h, u])
        passed = _passes(h.ravel(), u.ravel(), rows.ravel(), required, level, doubt=0)
        return passed.reshape(rows.shape)

    # Each round tries four sizes at once, and keeps a fifth of the range on a logarithmic scale.
    high, span = guess * 3, 9.0
    for _ in range(rounds):
        span **= 1 / 5
        tried = np.ceil(high / span ** np.arange(1, 5)[:, None])
        high = high / span ** np.logical_and.accumulate(enough(tried)).sum(axis=0)
    return np.where(high > MAX_ROWS, np.inf, np.ceil(high))


def _nearest_null(up: Floats, down: Floats, required: float) -> tuple[Floats, Floats]:
    """The likeliest rates with a gain of exactly `required` (Tango, Stat. Med. 17, 1998)."""
    linear = required * (2 - up + down) - up - down
    null_down = (
        np.sqrt(np.maximum(linear**2 + 8 * down * required * (1 - required), 0)) - linear
    ) / 4
    return null_down + required, null_down


def _chance_of_missing(
    rows: int, up: float, down: float, required: float, level: float, miss: float
) -> float:
    """Sum, over the number hurt, the chance of too few helped."""
    reach = 5 + abs(special.ndtri(miss))
    first, last = _likely_counts(rows, down, reach)
    hurt = np.arange(first, last + 1.0)
    rest = rows - hurt
    size = np.full(len(hurt), float(rows))
    fewest, most = _likely_counts(rows, up, reach)
    # For each number hurt, bisect for the fewest helped that pass.
    fails, needed = np.minimum(fewest, rest) - 1, np.minimum(most, rest) + 1
    # At 0 that is a negative binomial quantile, so the first tries go next to its expansion.
    critical = -special.ndtri(level)
    near = np.ceil(hurt + 1 + critical * np.sqrt(2 * hurt + 2) + critical**2 / 2)
    tries = iter([near, near + 1, near + 2] if required == 0 else [])
    while (wide := needed - fails > 1).any():
        middle = np.clip(next(tries, (fails + needed) // 2), fails + 1, needed - 1)[wide]
        passed = _passes(middle, hurt[wide], size[wide], required, level, doubt=0.05)
        fails[wide] = np.where(passed, fails[wide], middle)
        needed[wide] = np.where(passed, middle, needed[wide])
    chance = min(1.0, up / (1 - down))
    too_few = special.betaincc(np.maximum(needed, 1), np.maximum(rest - needed + 1, 1), chance)
    too_few = np.where(needed > rest, 1, np.where(needed == 0, 0, too_few))
    ways = -math.log(rows + 1) - special.betaln(rest + 1, hurt + 1)
    weights = np.exp(ways + special.xlogy(hurt, down) + special.xlog1py(rest, -down))
    return float(np.average(too_few, weights=weights))


def _likely_counts(rows: int, chance: float, reach: float) -> tuple[float, float]:
    mean = rows * chance
    width = reach * math.sqrt(mean * (1 - chance)) + reach**2 / 3 * (chance > 0)
    return float(max(0, math.floor(mean - width))), float(min(rows, math.ceil(mean + width)))


def _passes(h: Floats, u: Floats, n: Floats, required: float, level: float, doubt: float) -> Flags:
    """By the quick approximation, and exactly where its normal score is within `doubt`."""
    # The approximation does not hold where nobody is helped, but there the exact form is quick.
    some = h > 0
    mark = np.full(np.count_nonzero(some), required)
    gap = np.zeros(len(h))
    score, _ = melded_saddlepoint.normal_score(h[some], u[some], n[some], mark > 0, mark)
    gap[some] = score - special.ndtri(level)
    passed = gap < 0
    unsure = (np.abs(gap) <= doubt) & (some | (required < 0))
    if unsure.any():
        passed[unsure] = melded.cdf(h[unsure], u[unsure], n[unsure], required) < level
    return passed
