"""What a given amount of data can tell: the answers of the three calculators."""

from bop_audit.schemas.result_base import Section


class TestingLimits(Section):
    """Can any test tell a gain of `epsilon` in every group from none, on the hardest data?"""

    __test__ = False  # pytest would take the name for a test class

    rows: int | None
    """The number of people, as given."""
    groups: int | None
    """The number of groups, as given."""
    epsilon: float | None
    """The gain to detect, as given."""
    error_floor: float | None
    """The least sum of the two error rates that any test can promise. 1 is a coin toss."""
    error_floor_for_sizes: float | None = None
    """A sharper floor of the same kind, which allows for the size of each group."""
    sd: float | None = None
    """The standard deviation of one person's gain, as given. It bears on that floor alone."""
    ruled_out: bool | None
    """Whether that floor is above 1/2, or there are more groups than rows."""
    max_groups: int | None
    """The most groups not ruled out for these rows and this `epsilon`."""
    max_attributes: int | None
    """The most two-valued attributes whose combinations fit in `max_groups`."""
    min_rows: int | None
    """The fewest rows not ruled out for these groups and this `epsilon`."""
    min_epsilon: float | None
    """The smallest gain not ruled out for these rows and groups. Null if above 0.5."""
    reason: str | None
    """Why a figure is null although its inputs were given."""
    summary: str
    """The answer in plain words."""


class EstimationLimits(Section):
    """How well can the best estimator measure the smallest gain, on the hardest data?"""

    rows: int | None
    """The number of people, as given."""
    groups: int | None
    """The number of groups, as given."""
    mse: float | None
    """The mean squared error to reach, as given."""
    mse_floor: float | None
    """No estimator can promise a lower mean squared error."""
    mse_ceiling: float | None
    """The published upper bound for the best estimator. It is no promise about this service's."""
    max_groups: int | None
    """The most groups for which the floor is at most `mse`."""
    max_attributes: int | None
    """The most two-valued attributes whose combinations fit in `max_groups`."""
    min_rows: int | None
    """The fewest rows for which the floor is at most `mse`."""
    reason: str | None
    """Why a figure is null although its inputs were given."""
    summary: str
    """The answer in plain words."""


class Plan(Section):
    """How many people an audit needs to be likely to end in a certificate."""

    groups: int
    """The number of groups, as given."""
    gain: float
    """The true gain assumed in every group."""
    disagreement: float | None
    """For a rate: the assumed share of rows on which exactly one model is right."""
    sd: float | None = None
    """For any other loss: the assumed standard deviation of one person's gain."""
    max_difference: float | None = None
    """With `sd`: the most that one person can gain or lose."""
    power: float
    """The wanted chance of the verdict `certified`."""
    confidence: float
    """The confidence of the planned audit."""
    required_gain: float
    """The required gain of the planned audit."""
    rows_per_group: int
    """The people needed in each group."""
    rows: int
    """The people needed in all."""
    summary: str
    """The answer in plain words."""


class CurvePoint(Section):
    """A point on the testing limit's curve of rows against groups."""

    groups: int
    """A number of groups."""
    min_rows: int
    """The fewest rows not ruled out for it, at the audit's `epsilon`."""


class Limits(Section):
    """The limits for the rows and groups that the audit's metric uses. They change no verdict."""

    testing: TestingLimits
    """The limit on testing, at the audit's `epsilon`."""
    estimation: EstimationLimits
    """The limit on estimation, at a mean squared error of 0.0025."""
    curve: list[CurvePoint]
    """The testing limit at powers of two, from 1 group to well past the audit's own number."""
