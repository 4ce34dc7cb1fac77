"""What the catalogue says about a metric."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from bop_audit.metrics.observations import Observed
from bop_audit.tally.cleaned import Comparison
from bop_audit.tally.shape import Thresholds

if TYPE_CHECKING:
    from polars import Expr


class Inputs(Enum):
    """What the model columns must hold."""

    CLASSES = auto()  # or scores, with a threshold that turns them into classes
    PROBABILITIES = auto()  # of the positive class
    AMOUNTS = auto()  # on the label's own scale; with two classes, probabilities
    LOSSES = auto()  # each row's loss, so that no label is needed


class Rows(Enum):
    """The rows that a metric uses. Each value is what one of them, and several, are called."""

    ALL = "person", "people"
    NEGATIVES = "negative case", "negative cases"
    POSITIVES = "positive case", "positive cases"


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str  # in a spec
    words: str  # in a sentence
    inputs: Inputs
    # Whether the risk is a share of rows. Its unit is then the percentage point.
    is_rate: bool = False
    rows: Rows = Rows.ALL
    # Whether there must be two classes, of which one is known to be positive.
    needs_two_classes: bool = False
    # The most by which one row's gain can lie above or below 0. None if there is no such limit.
    reach: float | None = None
    # A row's loss, from its prediction and its outcome. The tally then keeps sums of losses for
    # this metric. Without one, the counts that every tally has must be enough.
    row_loss: "Callable[[Expr, Expr], Expr] | None" = None
    observe: Callable[[Comparison, "Condition"], Observed]

    @property
    def needs_label(self) -> bool:
        return self.inputs is not Inputs.LOSSES

    @property
    def reads_classes(self) -> bool:
        return self.inputs is Inputs.CLASSES


@dataclass(frozen=True)
class Condition:
    """A metric with its settings: the audit's own, or a guard."""

    metric: Metric
    required_gain: float = 0.0
    threshold: Thresholds | None = None

    def observe(self, comparison: Comparison) -> Observed:
        return self.metric.observe(comparison, self)
