"""The spec: what to audit in a table, and against which pass mark."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    model_validator,
)

from bop_audit.metrics import several_classes
from bop_audit.metrics.arms import observe_arms
from bop_audit.metrics.catalogue import METRICS, metric_at
from bop_audit.metrics.definition import Condition, Inputs, Metric
from bop_audit.metrics.rates import ERROR, FNR, FPR
from bop_audit.schemas.members import (
    Arms,
    Attribute,
    BootstrapSpec,
    Columns,
    Costs,
    DoubtCode,
    EntropySpec,
    EnvySpec,
    GroupValues,
    Guard,
    GuardColumns,
    MaxDifference,
    Member,
    MetricName,
    ModelRanges,
    ModelRef,
    ModelThresholds,
    OwnName,
    Power,
    Quantile,
    Range,
    ScoreRange,
    Threshold,
    TradeoffSpec,
    Value,
)
from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.tally.shape import ScoreRanges, Thresholds


class Spec(Member):
    """What to audit in a table, and against which pass mark."""

    groups: list[Attribute] = Field(min_length=1)
    """Attribute columns. Each combination of their values is a group."""
    columns: Columns = Columns()
    """Which column plays which role."""
    repeats: Annotated[Literal["refuse", "average"], OPEN_ENUM] = "refuse"
    """What to do where `columns.subject` repeats. `average` makes a person's rows in a group one
    observation, so that the question is whether the average person gains."""
    join_on: str | None = None
    """The column of ids by which the parts `generic` and `personalized` are joined to the table,
    or by which rows in long form are paired."""
    arms: Arms = Arms()
    """What `columns.arm` calls the two models. Rows of other arms are left out."""
    allocation: float | None = Field(None, ge=1e-4, le=1 - 1e-4)
    """For an experiment: the share of the two arms' people who were randomly given the
    personalized model."""
    beyond_range: Annotated[Literal["refuse", "clip"], OPEN_ENUM] = "refuse"
    """In an experiment, `clip` moves an outcome beyond `value_range` to its nearer end."""
    distinct_people: bool = False
    """Your promise to an experiment's monitor that each person enters one batch only."""
    horizon: float | None = Field(None, gt=0, le=1e60)
    """The time by which the models predict the event, in the unit of `columns.time`."""
    competing_events: list[Value] = Field([], max_length=100)
    """The values of `columns.event` that rule the event out, such as death from another cause."""
    policy: str | None = None
    """The name of a set of spec members that the operator has configured."""
    model: ModelRef | None = None
    """The model under audit."""
    metadata: dict[str, str] = {}
    """Your own text pairs, kept with the audit."""
    metric: Annotated[MetricName, OPEN_ENUM] = ERROR.name
    """The loss on which the two models are compared."""
    metric_name: OwnName | None = None
    """What the answer calls a `score` or a `loss`, such as `NDCG@10`."""
    power: Power | None = None
    """For `deviance`: from 1 (Poisson, the default) to 2 (Gamma)."""
    quantile: Quantile | None = None
    """For `pinball`: the quantile that the models predict."""
    positive_label: Value | None = None
    """The positive class. By default 1, true or yes, where the classes are of that kind."""
    classes: list[Value] | None = Field(None, min_length=1)
    """All class values, for data where that is ambiguous, in the order of any list of
    probabilities."""
    threshold: Threshold | None = None
    """Read the model columns as scores: one at or above this predicts `positive_label`.
    It may differ by model."""
    costs: Costs | None = None
    """The price of each mistake, for the metric `cost`."""
    score_range: ScoreRange | None = None
    """For a tally of `auc` that adds up: the lowest and highest possible score, by default [0, 1].
    It may differ by model."""
    max_difference: MaxDifference | None = None
    """Your promise, made in advance, that the two models' losses on one person never differ by
    more than this. It makes the bounds guaranteed. A row beyond it is refused."""
    value_range: Range | None = None
    """Your promise of the lowest and highest value that a label or a prediction can have; for
    `brier` and `log_loss`, a probability. It makes the bounds guaranteed. A row outside it is
    refused."""
    max_weight: float | None = Field(None, ge=1e-60, le=1e60)
    """Your promise of the largest weight in the population. With a limit on the losses too, it
    makes weighted bounds guaranteed. A heavier row is refused."""
    bounds: Annotated[Literal["conservative", "asymptotic"], OPEN_ENUM] = "conservative"
    """`conservative` bounds allow for large losses that the sample has missed. `asymptotic` ones
    are the textbook's, with no guarantee. Rates on plain rows get exact bounds either way."""
    calibration: bool = False
    """Also compare each model's probabilities or amounts with the outcomes, in every group."""
    required_gain: float = 0.0
    """What every group must gain. -0.02 asks whether no group loses 2 percentage points."""
    epsilon: float = Field(0.01, gt=0, le=0.5)
    """The gain that the threshold test and the testing limit are about."""
    confidence: float = Field(0.95, gt=0.5, le=0.9999)
    """The confidence of the verdict and of every bound."""
    guards: list[Guard] = Field([], max_length=16)
    """Further conditions for a certificate."""
    expected_groups: list[GroupValues] = []
    """Groups that must be covered, each with a value for every attribute."""
    exclude_groups: list[GroupValues] = []
    """Groups left out, on the record. One that names only some attributes matches on those."""
    fallback_groups: list[GroupValues] = []
    """Groups that keep the generic model in a mixed release. They gain 0 and are not judged.
    They match like `exclude_groups`."""
    chosen_in_advance: list[Annotated[Literal["exclude_groups", "fallback_groups"], OPEN_ENUM]] = []
    """Your promise that these lists were fixed before anybody saw results on these rows. Otherwise
    the other groups' bounds allow for the worst having been picked. A policy that fixes a list
    sets this."""
    explore: list[Attribute] = Field([], max_length=16)
    """Further columns that form slices, but not groups."""
    without: dict[str, str] = Field({}, max_length=16)
    """For each attribute, the column with the predictions of the model trained without it."""
    worthwhile_gain: float | None = Field(None, ge=0, le=1e120)
    """The least overall gain that makes attributes worth asking for. By default, 1% of the
    generic model's overall risk."""
    bootstrap: BootstrapSpec = BootstrapSpec()
    """Settings of the bootstrap."""
    entropy: EntropySpec = EntropySpec()
    """Settings of generalized entropy."""
    envy: EnvySpec | None = None
    """Also test envy-freeness."""
    tradeoff: TradeoffSpec | None = None
    """Also trace error against generalized entropy."""
    on_missing: Literal["error", "drop"] = "error"
    """Refuse rows with no label or prediction, or drop them and count them by group."""
    spellings: Literal["auto", "merge", "exact"] = "auto"
    """What to do with group values that differ only in case or a trailing `.0`."""
    require_subject: bool = False
    """Raise a doubt unless every row's id in `columns.subject` was checked against all others.
    A policy that fixes `columns.subject` sets this."""
    accept_doubts: list[Annotated[DoubtCode, OPEN_ENUM]] = []
    """The codes of doubts that you have looked into and overrule, on the record."""

    @model_validator(mode="before")
    @classmethod
    def _default_metric(cls, given: Any) -> Any:
        is_risk = isinstance(given, dict) and given.get("horizon") is not None
        return {"metric": "brier"} | given if is_risk else given

    @property
    def class_names(self) -> list[str]:
        """The classes in the order of their probabilities, if the spec says."""
        if self.classes is None and isinstance(self.columns.personalized, dict):
            return list(self.columns.personalized)
        return [
            str(each).lower() if type(each) is bool else str(each) for each in self.classes or ()
        ]

    @property
    def has_several_classes(self) -> bool:
        return len(self.class_names) > 2

    @property
    def scores_one_class(self) -> bool:
        """Whether, among several classes, the probability of the positive one is what counts."""
        asked: list[Spec | Guard] = [self, *self.guards]
        return self.has_several_classes and (
            self.calibration
            or any(
                e.threshold is not None or METRICS[e.metric].inputs is Inputs.RANKS for e in asked
            )
        )

    @property
    def is_long(self) -> bool:
        return self.columns.arm is not None and self.allocation is None

    @property
    def attributes(self) -> list[str]:
        return _columns_of(self.groups)

    @property
    def explored(self) -> list[str]:
        return _columns_of(self.explore)

    @property
    def condition(self) -> Condition:
        """The audit's own metric, with its settings."""
        return self._condition(self)

    @property
    def conditions(self) -> list[Condition]:
        """All that a certificate needs: the audit's own condition, and then each guard."""
        return [self.condition, *map(self._condition, self.guards)]

    @property
    def side_rates(self) -> list[Condition]:
        """The false positive and negative rate, on which a harm is worth a warning."""
        if len(self.models) < 2 or not self.predicts_classes:
            return []
        threshold = self.condition.threshold
        return [Condition(m, threshold=threshold, max_weight=self.max_weight) for m in (FPR, FNR)]

    def _condition(self, given: "Spec | Guard") -> Condition:
        costs = given.costs or self.costs
        threshold = self.threshold if given.threshold is None else given.threshold
        metric, prefix, values = self._metric(given), "", given.value_range or self.value_range
        if isinstance(given.columns, GuardColumns):
            prefix, values = given.columns.prefix, given.value_range
        elif self.has_several_classes and metric.name in several_classes.LOSSES:
            metric, prefix = several_classes.over_several_classes(metric), f"{metric.name}."
        if self.allocation is not None:
            values = values or [0.0, 1.0]
        return Condition(
            metric=metric,
            required_gain=given.required_gain + 0.0,
            threshold=None if threshold is None else Thresholds(*_for_both(threshold)),
            costs=(costs.false_positive, costs.false_negative) if costs else None,
            max_difference=given.max_difference,
            value_range=(values[0], values[1]) if values and metric.bound_from_range else None,
            max_weight=self.max_weight,
            asymptotic=self.bounds == "asymptotic",
            prefix=prefix,
            allocation=self.allocation,
        )

    def _metric(self, given: "Spec | Guard") -> Metric:
        metric = METRICS[given.metric]
        if name := metric.parameter_name:
            metric = metric_at(given.metric, getattr(given, name) or getattr(self, name))
        if given.metric_name:
            metric = replace(metric, words=given.metric_name)
        if self.allocation is not None:
            capped = "capped " * (self.beyond_range == "clip" and given.value_range is not None)
            metric = replace(metric, words=capped + metric.words, observe=observe_arms)
        return metric

    @property
    def score_ranges(self) -> ScoreRanges:
        if self.score_range is None:
            return ScoreRanges()
        return ScoreRanges(*map(tuple, _for_both(self.score_range)))

    @property
    def models(self) -> list[Literal["generic", "personalized"]]:
        if self.columns.personalized is None:
            return []
        return ["personalized"] if self.columns.generic is None else ["generic", "personalized"]

    @property
    def predicts_classes(self) -> bool:
        """Whether the model columns give classes, as they are or through `threshold`."""
        return bool(self.models) and (
            METRICS[self.metric].reads_classes
            or self.threshold is not None
            or (self.has_several_classes and not self.scores_one_class)
        )


def _columns_of(attributes: list[Attribute]) -> list[str]:
    return [item if isinstance(item, str) else item.column for item in attributes]


def _for_both(setting: Any) -> tuple[Any, Any]:
    """A setting of the generic model and of the personalized one, which may share it."""
    if isinstance(setting, ModelThresholds | ModelRanges):
        return setting.generic, setting.personalized
    return setting, setting
