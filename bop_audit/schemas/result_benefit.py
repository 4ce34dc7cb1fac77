"""The sections of a result that compare predictions: the benefit, guards and envy."""

from typing import Annotated, Literal

from bop_audit.schemas.members import MetricName
from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.schemas.result_base import GroupName, Section, Verdict
from bop_audit.schemas.result_groups import GroupGain, GroupResult, Merits

MethodName = Annotated[
    Literal["melded", "dirichlet", "paired_t", "delong", "survey_t", "clustered", "two_arms"],
    OPEN_ENUM,
]


class FindingCounts(Section):
    """How many have each finding."""

    certified: int
    """Shown to gain more than required."""
    violated: int
    """Shown to gain less than required."""
    inconclusive: int
    """Neither, including those without bounds."""


class ThresholdTest(Section):
    """The paper's test: is the estimate above `epsilon`? It controls no error rate."""

    rejects_null: bool
    """Whether every group has a gain and the smallest is above `epsilon`."""
    epsilon: float
    """The threshold."""


class PairedTest(Section):
    """A test of the null that some group does not gain enough."""

    rejects_null: bool
    """Whether `p_value` is below 1 − confidence."""
    p_value: float | None
    """The largest group p-value, corrected for groups that were left out. Null if some group has
    none."""


class BootstrapTest(Section):
    """A second opinion from resampling inside each group. It does not set the verdict."""

    rejects_null: bool
    """Whether `p_value` is at most 1 − confidence."""
    p_value: float
    """The largest group p-value. A group with under 10 disagreements has 1."""
    resamples: int
    """The resamples for each group."""


class Decisions(Section):
    """Tests of the null that some group gains too little. `method` names the one that counts."""

    threshold: ThresholdTest
    """The paper's test."""
    mcnemar: PairedTest | None
    """The exact paired test, for `error`, `fpr` and `fnr`."""
    mcnemar_reason: str | None = None
    """Why `mcnemar` is null although the metric is a rate."""
    paired_t: PairedTest | None
    """The paired t test, for real-valued losses."""
    dirichlet: PairedTest | None = None
    """The test that goes with Dirichlet bounds, for real-valued losses and `auc`."""
    delong: PairedTest | None = None
    """DeLong's test, for `auc`."""
    survey_t: PairedTest | None = None
    """Student's t on the survey standard error, with weights or clusters."""
    clustered: PairedTest | None = None
    """With clusters: each group's largest p-value, of `survey_t`, rows and the cluster bound."""
    bootstrap: BootstrapTest | None
    """The bootstrap test, for `error`, `fpr` and `fnr`."""
    bootstrap_reason: str | None
    """Why `bootstrap` is null."""


class Bounded(Section):
    """How a verdict's bounds were made. Results of method version 1 have only `bop.method`."""

    guaranteed: bool | None = None
    """Whether the bounds keep their confidence at any sample size and for any distribution."""
    reach: float | None = None
    """For Dirichlet bounds: the largest gain or loss of one row that they allow for."""


class SmallestGain(Bounded, Merits):
    """The smallest gain over groups on one metric, held against a required gain."""

    verdict: Verdict
    """The verdict on this metric alone."""
    required_gain: float
    """What every group must gain."""
    estimate: float | None
    """The smallest observed gain. It tends to lie below the smallest true gain."""
    lower: float | None
    """The smallest group lower bound. Null if some group has none."""
    upper: float | None
    """The smallest group upper bound."""
    overall_gain: float | None
    """The gain over all rows that the metric uses."""
    break_even_difference: float | None = None
    """The largest `max_difference` under which these rows would be certified on this metric. Null
    if there is none, and for rates, `auc` and asymptotic bounds."""
    covered_cluster_share: float | None = None
    """With clusters: the bounds cover harm that falls on at least this share of clusters."""
    worst_group: GroupName | None
    """The group with the smallest observed gain."""
    least_certain_group: GroupName | None
    """The group with the smallest lower bound, or the first with none."""
    findings: FindingCounts
    """The number of groups with each finding."""
    blocking_count: int
    """The number of groups whose finding is not `certified`."""


class Benefit(SmallestGain):
    """The benefit of personalization: the smallest gain over groups, on the audit's metric."""

    method: MethodName
    """How the bounds were made: `melded` for rates on plain rows, `clustered` with clusters, and
    otherwise `dirichlet`. `paired_t`, `survey_t` and `delong` are the textbook bounds."""
    rows: int
    """The people that the metric uses."""
    effective_rows: float | None = None
    """With weights: the number of equal rows that would tell as much."""
    generic_risk: float | None
    """The generic model's mean loss over those people."""
    personalized_risk: float | None
    """The personalized model's mean loss over those people."""
    confirmed_count: int
    """The number of groups with `benefit_confirmed`."""
    blocking_groups: list[GroupResult]
    """The first 20 blocking groups: violated ones, then by lower bound, then those with none."""
    tests: Decisions
    """The decisions of several tests."""


class GuardResult(SmallestGain):
    """A further condition for the certificate."""

    metric: Annotated[MetricName, OPEN_ENUM]
    """The guarded metric."""
    method: MethodName = "melded"
    """How the bounds were made."""
    blocking_groups: list[GroupGain]
    """The first 20 groups that block this guard, with their figures on its metric."""


class EnvyPair(Section):
    """What a group gains by reporting itself and not another. A negative gain is envy."""

    group: GroupName
    """The true group."""
    reported_as: GroupName
    """The group that it could report."""
    rows: int
    """The true group's people that the metric uses."""
    helped: int | None
    """Rows predicted right only under the true report. Null for a real-valued metric."""
    hurt: int | None
    """Rows predicted right only under the other report. Null for a real-valued metric."""
    gain: float | None
    """Risk under the other report minus risk under the true one."""
    lower: float | None
    """A one-sided lower bound on the true gain."""
    upper: float | None
    """A one-sided upper bound on the true gain, corrected for the number of pairs."""
    p_value: float | None
    """Against the hypothesis that the gain is at most minus the tolerance."""
    finding: Verdict
    """This pair's own verdict."""


class Envy(Bounded):
    """Would a group do better by reporting another? This does not change the audit's verdict."""

    verdict: Verdict
    """`certified` if no group gains as much as the tolerance by any misreport."""
    method: MethodName | None = None
    """How the bounds were made."""
    tolerance: float
    """How much a group may gain by misreporting."""
    estimate: float | None
    """The smallest observed gain over pairs."""
    lower: float | None
    """The smallest lower bound. Null if some pair has none."""
    upper: float | None
    """The smallest upper bound."""
    pairs_tested: int
    """The pairs of a true and a reported group that have a column."""
    pairs_untested: int
    """The pairs with no column. Any of these prevents a certificate."""
    findings: FindingCounts
    """The number of tested pairs with each finding."""
    pairs: list[EnvyPair]
    """The worst 100 pairs, lowest gain first. Violated pairs are the last to be left out."""
