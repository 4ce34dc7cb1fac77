"""From a tally's sums to the histograms of gains that the bounds take."""

import numpy as np

from bop_audit.arrays import Bins, Floats, sum_by
from bop_audit.tally.sections import Grid

# A variance this small beside the squared mean is nothing but the rounding of the sums.
_ROUNDING = 1e-13


def histogram(cells: Grid, groups: int) -> Bins:
    if "weight" in cells.sums:
        return _weighted(cells, groups)
    rows, sums = cells.count.astype(float), cells.sums
    mean = np.clip(sums["gain"] / rows, sums["lowest"], sums["highest"])
    spread = np.where(sums["lowest"] == sums["highest"], 0, np.sqrt(sums["squares"] / rows))
    return Bins(groups, cells.group, rows, mean, spread)


def weights_by_group(cells: Grid, groups: int) -> tuple[Floats, Floats] | None:
    """The sums of the weights, and of their squares."""
    if "weight" not in cells.sums:
        return None
    weight, squares = cells.sums["weight"], cells.sums["weight.squares"]
    return sum_by(cells.group, weight, groups), sum_by(cells.group, squares, groups)


def _weighted(cells: Grid, groups: int) -> Bins:
    """Each cell becomes a lighter and a heavier bin, in each of which all rows weigh the same.

    The pair has the cell's means, variances and covariance of w and of w·x. So for every t it has
    the cell's mean and variance of w(x − t), which is all that the bounds ask of it.
    """
    heaviest = np.zeros(groups)
    np.maximum.at(heaviest, cells.group, cells.sums["weight.highest"])
    unit, rows = heaviest[cells.group], cells.count
    w, wx = (cells.sums[name] / unit / rows for name in ("weight", "gain"))
    ww, wwx, wwxx = (
        cells.sums[name] / unit**2 / rows for name in ("weight.squares", "cross", "gain.squares")
    )
    w_spread, wx_spread = np.minimum(_deviation(w, ww), w / 2), _deviation(wx, wwxx)
    # How far the mean of w·x moves between the middle and either bin.
    shift = np.divide(wwx - w * wx, w_spread, out=np.zeros(len(w)), where=w_spread > 0)
    shift = np.clip(shift, -wx_spread, wx_spread)
    spread = np.sqrt((wx_spread**2 - shift**2) / ww)
    sides = np.array([-1, 1])
    weight = (w[:, None] + sides * w_spread[:, None]).ravel()
    mean = (wx[:, None] + sides * shift[:, None]).ravel() / weight
    twice = np.repeat(np.arange(len(w)), 2)
    return Bins(groups, cells.group[twice], rows[twice] / 2, mean, spread[twice], weight, heaviest)


def _deviation(mean: Floats, mean_square: Floats) -> Floats:
    variance = mean_square - mean**2
    return np.sqrt(np.where(variance > _ROUNDING * mean_square, variance, 0))
