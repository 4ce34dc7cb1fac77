"""What the catalogue says about a metric."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING

from bop_audit.metrics.observations import Observed
from bop_audit.metrics.survey_errors import with_survey_error
from bop_audit.tally.comparison import Comparison
from bop_audit.tally.shape import KeptLoss, LabelReading, Thresholds

if TYPE_CHECKING:
    from polars import Expr


class Inputs(Enum):
    """What the model columns must hold."""

    CLASSES = auto()  # or scores, with a threshold that turns them into classes
    PROBABILITIES = auto()  # of the positive class
    AMOUNTS = auto()  # on the label's own scale; with two classes, probabilities
    RANKS = auto()  # scores in a known range, of which only the order matters
    LOSSES = auto()  # each row's loss or score, so that no label is needed


class Rows(Enum):
    """The rows that a metric uses. Each value is what one of them, and several, are called."""

    ALL = "person", "people"
    NEGATIVES = "negative case", "negative cases"
    POSITIVES = "positive case", "positive cases"


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str  # in a spec
    words: str  # in a sentence
    explanation: str = ""  # for a report's reader, where the words alone would not do
    inputs: Inputs
    # Whether the risk is a share of rows. Its unit is then the percentage point.
    is_rate: bool = False
    # What a gain of 0.001 is one of, in 1,000. Without it, gains are also a share of the risk.
    cases: str = ""
    risk_words: str = ""  # what its risk is called, if not by its own words
    rows: Rows = Rows.ALL
    # Whether there must be two classes, of which one is known to be positive.
    needs_two_classes: bool = False
    # The most by which one row's gain can lie above or below 0. None if there is no such limit.
    loss_bound: "float | Callable[[Condition], float] | None" = None
    # The same limit, given the lowest and highest value that `value_range` allows.
    bound_from_range: Callable[[float, float], float] | None = None
    # The same limit, where it turns out that probabilities predict one of two classes.
    bound_on_probabilities: float | None = None
    # Where the metric is not a loss but a merit, whose gain is its rise: the fields of a result
    # that hold it for the generic and the personalized model.
    merit_fields: tuple[str, str] | None = None
    # Every further field of a group that it fills in.
    extra_fields: tuple[str, ...] = ()
    # Whether scores that a threshold cuts must be probabilities.
    cuts_probabilities: bool = False
    takes_costs: bool = False
    # What is wrong with its settings: the name of each spec member, with the cause and the fix.
    check: "Callable[[Condition], Iterator[tuple[str, str]]] | None" = None
    # A row's loss, from its prediction and its outcome. The tally then keeps sums of losses for
    # this metric. Without one, the counts that every tally has must be enough.
    row_loss: "Callable[[Expr, Expr], Expr] | None" = None
    # For a metric of classes: the loss of a mistake on a negative row, and on a positive one.
    prices: "Callable[[Condition], tuple[float, float]] | None" = None
    # Whether labels are numbers even where they are all 0 or 1.
    needs_amounts: bool = False
    # For a family of metrics: the spec's field that picks one, its value, and the pick itself.
    parameter_name: str | None = None
    parameter: float | None = None
    at: "Callable[[float], Metric] | None" = None
    observe: Callable[[Comparison, "Condition"], Observed]

    @property
    def higher_is_better(self) -> bool:
        return self.merit_fields is not None

    @property
    def direction(self) -> str:
        """How the metric moves where a group gains."""
        return "rise" if self.higher_is_better else "fall"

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
    costs: tuple[float, float] | None = None  # of a false positive, and of a false negative
    max_difference: float | None = None
    value_range: tuple[float, float] | None = None
    max_weight: float | None = None
    asymptotic: bool = False  # whether textbook bounds are asked for
    # Set where the losses are in columns of their own, whose roles start with this.
    prefix: str = ""
    allocation: float | None = None  # in an experiment

    @property
    def is_given(self) -> bool:
        """Whether rows hold their losses already, so that the label plays no part."""
        return bool(self.prefix) or not self.metric.needs_label

    def kept(self, baseline: str, reading: LabelReading = "number") -> KeptLoss:
        if self.is_given:
            name = "loss" if self.metric.needs_label else self.metric.name
            return KeptLoss(name, baseline, "number", prefix=self.prefix)
        return KeptLoss(self.metric.name, baseline, reading, self.metric.parameter)

    @property
    def worst_value(self) -> float:
        assert self.value_range is not None
        return self.value_range[not self.metric.higher_is_better]

    @property
    def natural_bound(self) -> float | None:
        bound = self.metric.loss_bound
        return bound(self) if callable(bound) else bound

    @property
    def range_bound(self) -> float | None:
        if self.value_range is None or self.metric.bound_from_range is None:
            return None
        return self.metric.bound_from_range(*self.value_range)

    @property
    def loss_bound(self) -> float | None:
        """The most that a row can gain or lose, by the metric's nature or the caller's promise."""
        known = self.natural_bound, self.range_bound, self.max_difference
        return min((each for each in known if each is not None), default=None)

    @cached_property
    def question(self) -> str:
        """The same for two conditions whose rows have the same losses."""
        if self.metric.prices is None:
            parameter = "" if self.metric.parameter is None else f" {self.metric.parameter!r}"
            return self.prefix + self.metric.name + parameter
        cuts = astuple(self.threshold) if self.threshold else ()
        settings = (repr(value + 0.0) for value in (*self.metric.prices(self), *cuts))
        return " ".join([self.metric.name, *settings])

    def observe(self, comparison: Comparison) -> Observed:
        seen = self.metric.observe(comparison, self)
        if comparison.whole_people is not None:
            seen = replace(seen, pool=lambda: self.observe(comparison.everyone))
        seen = with_survey_error(seen, comparison, self.question)
        if comparison.follow_up is None:
            return seen
        return seen.with_follow_up(comparison.follow_up, all_rows=self.metric.rows is Rows.ALL)
