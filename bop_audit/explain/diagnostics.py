"""What the analysis knows beyond a result's fields, and the warnings speak of."""

from dataclasses import dataclass

from bop_audit.metrics.definition import Metric
from bop_audit.metrics.obstacles import Obstacle
from bop_audit.schemas.result_base import GroupName


@dataclass(frozen=True)
class Harm:
    """A rate that the verdict does not cover, and on which some group is shown to lose."""

    metric: Metric
    groups: int
    worst: GroupName  # of those that get the personalized model, if any does
    is_released: bool
    before: float
    after: float


@dataclass(frozen=True)
class BoundDiagnostics:
    """Of the audit's metric, or of one guard."""

    unbounded: dict[Obstacle, tuple[int, GroupName]]  # how many groups each stops, and the first
    has_bounds: bool
    has_weights: bool
    loss_bound_is_estimated: bool
    largest_change: float
    rounding: float  # by how much bounds on AUC were widened
    # The fields whose tightest promises would give a certificate, if weights stand in its way.
    sufficient_promises: tuple[str, ...]


@dataclass(frozen=True)
class Diagnostics:
    bounds: list[BoundDiagnostics]
    harms: list[Harm]
    left_out_share: float  # of people, in groups that may have been picked for their results
    only_class: str | None  # `positive` or `negative`, if both models give it to everybody
    models_are_identical: bool
    scores_are_probabilities: bool
