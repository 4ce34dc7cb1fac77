"""What an audit says about each group."""

from bop_audit.schemas.result_base import GroupName, ModelRole, Section, Verdict


class GroupEntropy(Section):
    """A group's part in generalized entropy, for one model and one order."""

    model: ModelRole
    """Whose predictions these are."""
    alpha: float
    """The order of the index."""
    mean_benefit: float | None
    """The mean benefit of the group's people."""
    weight: float | None
    """The group's weight in the within-group term."""
    total: float | None
    """The index of the group on its own. Null where it is infinite or undefined."""


class Rate(Section):
    """A share of rows, with a two-sided Wilson interval at the audit's confidence."""

    estimate: float
    """The share that was observed."""
    lower: float | None
    """The interval's lower end. Null with weights, averaged rows or clusters."""
    upper: float | None
    """The interval's upper end."""
    rows: int | None = None
    """The rows of which it is a share. Absent from results of release 0.1.0."""


class GroupRates(Section):
    """One model's rates in a group. A rate with no denominator is null."""

    model: ModelRole
    """Whose predictions these are."""
    selection_rate: Rate | None
    """The share predicted positive."""
    true_positive_rate: Rate | None
    """The share of positives predicted positive."""
    false_positive_rate: Rate | None
    """The share of negatives predicted positive."""
    precision: Rate | None
    """The share of those predicted positive that are positive."""


class Merits(Section):
    """Figures that only some metrics have. For any other metric they are null."""

    generic_auc: float | None = None
    """The generic model's area under the ROC curve."""
    personalized_auc: float | None = None
    """The personalized model's area under the ROC curve."""
    generic_score: float | None = None
    """Under `score`, the generic model's mean. Its risk is this negated."""
    personalized_score: float | None = None
    """The personalized model's mean score."""
    generic_net_benefit: float | None = None
    """The generic model's net benefit at the threshold, in true positives for each person."""
    personalized_net_benefit: float | None = None
    """The personalized model's net benefit."""
    treat_all_net_benefit: float | None = None
    """The net benefit of treating everybody. That of treating nobody is 0."""


class ObservedAndExpected(Section):
    """How many positives there were, against how many one model's probabilities add up to."""

    model: ModelRole
    """Whose probabilities these are."""
    observed: int | float
    """The positive cases. With weights, the weighted share of positives times the people."""
    expected: float
    """The sum of the probabilities."""
    ratio: float | None
    """Observed over expected. Above 1, the model understates the risk. Null if none is expected."""
    lower: float | None
    """The lower end of a two-sided exact interval for the ratio, at the audit's confidence."""
    upper: float | None
    """Its upper end."""


class Arm(Section):
    """One arm of an experiment, within a group."""

    rows: int
    """Its people."""
    mean: float | None
    """Their mean outcome."""


class ArmPair(Section):
    """The two arms of an experiment, within a group."""

    generic: Arm
    """Those who got the generic model."""
    personalized: Arm
    """Those who got the personalized model."""


class GroupGain(Merits):
    """What a group gains from the personalized model, on one metric."""

    group: GroupName
    """Each attribute's value as text, or null where it is missing."""
    rows: int
    """The group's people that the metric uses."""
    rows_dropped: int
    """The group's people dropped for a missing label or prediction."""
    helped: int | None
    """Rows where only the personalized model is right. Null for a real-valued metric."""
    hurt: int | None
    """Rows where only the generic model is right. Null for a real-valued metric."""
    generic_risk: float | None
    """The generic model's mean loss."""
    personalized_risk: float | None
    """The personalized model's mean loss."""
    gain: float | None
    """Generic risk minus personalized risk. For a rate, 0.01 is one percentage point."""
    lower: float | None
    """A one-sided lower bound on the true gain, at the audit's confidence, corrected for groups
    that were left out."""
    upper: float | None
    """A one-sided upper bound on the true gain, corrected for the number of groups."""
    p_value: float | None
    """Against the hypothesis that the group gains no more than the required gain."""
    finding: Verdict | None
    """Its own verdict on this metric, not corrected for picking among groups. Null for one
    model, and for a group in `fallback_groups`."""
    benefit_confirmed: bool | None
    """Whether it gains more than required on the metric and on every guard, corrected for picking
    among groups. Its `rollout` is then `personalized`."""
    rows_needed: int | None
    """If inconclusive with a gain above the required one: the size of a new sample of this
    group that would pass with probability 0.8, were the observed rates true."""
    reason: str | None
    """Why the group has no bounds, and what would give them."""
    standard_error: float | None = None
    """The gain's standard error: the survey one with weights or clusters, else DeLong's for
    `auc`."""
    degrees_of_freedom: int | None = None
    """Those of a survey standard error: the group's clusters less its strata."""
    effective_rows: float | None = None
    """With weights: (Σw)² / Σw², the number of equal rows that would tell as much."""
    effective_clusters: float | None = None
    """With clusters: 1 / Σh², where h is a cluster's share of the group's weight."""
    arms: ArmPair | None = None
    """In an experiment: each arm's size and mean."""
    events: int | None = None
    """With a `horizon`: the people who had the event by then."""
    censored: int | None = None
    """With a `horizon`: the people who were lost to follow-up before it. They are among `rows`."""


class GroupResult(GroupGain):
    """Everything that the audit found for one group."""

    rollout: ModelRole | None = None
    """The model that it should get: `personalized` if it is confirmed, and else `generic`."""
    entropy: list[GroupEntropy] | None
    """Its part in generalized entropy, in the order of `result.entropy`."""
    rates: list[GroupRates] | None
    """Its selection rate, true and false positive rate and precision, for each model."""
    calibration: list[ObservedAndExpected] | None = None
    """Its observed and expected positives under each model, if the spec asked for them."""
