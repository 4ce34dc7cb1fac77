"""What a metric finds in each group, in the forms that the bounding methods take."""

from dataclasses import dataclass

from bop_audit.arrays import Counts, Floats


@dataclass(frozen=True)
class Disagreements:
    """Every row gains 1, 0 or −1, so two counts say it all."""

    helped: Counts
    hurt: Counts


@dataclass(frozen=True)
class RealGains:
    """A row's gain may be any number."""

    squares: Floats  # the centred sum of squares of the gains
    rarer_label_rows: Counts | None  # None unless there are at most two label classes


Sample = Disagreements | RealGains


@dataclass(frozen=True)
class Observed:
    """What the rows show, by group. A figure that does not exist is NaN."""

    rows: Counts
    baseline_risk: Floats
    risk: Floats
    gain: Floats
    sample: Sample
