"""The section of a result that compares probabilities with outcomes. It sets no verdict."""

from bop_audit.schemas.result_base import GroupName, ModelRole, Section
from bop_audit.schemas.result_groups import ObservedAndExpected


class ReliabilityPoint(Section):
    """People with similar probabilities."""

    rows: int
    """How many they are."""
    predicted: float
    """Their mean probability."""
    observed: float
    """The share of them who are positive."""


class ModelCurves(Section):
    """One model's curves."""

    model: ModelRole
    """Whose probabilities these are."""
    reliability: list[ReliabilityPoint]
    """Up to ten parts of about equal size, from the lowest probabilities to the highest."""
    net_benefit: list[float]
    """The decision curve: the net benefit at each of the section's `thresholds`."""


class Curves(Section):
    """The curves of one group, or of everyone."""

    group: GroupName | None
    """The group. Null for everyone."""
    rows: int
    """Its people."""
    treat_all: list[float]
    """The net benefit of treating everybody, at each of the section's `thresholds`."""
    models: list[ModelCurves]
    """One for each model."""


class Calibration(Section):
    """Do the probabilities mean what they say? Each group's own figures are in its record."""

    overall: list[ObservedAndExpected]
    """Observed and expected positives among everyone, for each model."""
    thresholds: list[float]
    """The thresholds of the decision curves: 0.01 to 0.99."""
    curves: list[Curves]
    """For everyone; then, if there are several groups, for the first 8 that have rows."""
