"""The spec: what to audit in a table, and against which pass mark."""

import zlib
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from bop_audit.metrics import several_classes
from bop_audit.metrics.arms import observe_arms
from bop_audit.metrics.catalogue import METRICS, metric_at
from bop_audit.metrics.definition import Condition, Inputs, Metric
from bop_audit.metrics.rates import ERROR, FNR, FPR
from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.tally.shape import ScoreRanges, Thresholds

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[*METRICS]
Value = str | bool | Annotated[int, Field(gt=-(2**63), lt=2**63)] | float
GroupValues = dict[str, Value | None]
DoubtCode = Literal[
    "label_coding",
    "prediction_scale",
    "threshold_scale",
    "classes_as_scores",
    "worse_than_chance",
    "confidence_as_probability",
    "placeholder",
    "loss_is_a_score",
    "score_is_a_loss",
    "one_model_a_row",
    "sample_ratio",
    "many_dropped",
    "duplicate_parts",
    "count_is_an_id",
    "count_is_a_weight",
    "same_predictions",
    "unchecked_subjects",
]


class Member(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )


class BinnedAttribute(Member):
    """A numeric attribute, cut into ranges."""

    column: str
    """The column's name."""
    bins: list[float] = Field(min_length=1, max_length=1000)
    """Rising edges. `[30, 50]` gives `<30`, `[30, 50)` and `>=50`."""


Attribute = Annotated[
    Annotated[str, Tag("<name>")] | Annotated[BinnedAttribute, Tag("<binned>")],
    Discriminator(lambda item: "<binned>" if isinstance(item, dict | Member) else "<name>"),
]


ModelColumn = Annotated[
    Annotated[str, Tag("<one>")]
    | Annotated[dict[str, str], Field(min_length=2, max_length=1000), Tag("<each>")],
    Discriminator(lambda value: "<each>" if isinstance(value, dict) else "<one>"),
]


class Columns(Member):
    """Which column plays which role."""

    label: str | None = "label"
    """The true outcome. The metrics `loss` and `score` do not read it."""
    generic: ModelColumn | None = "generic"
    """Predictions of the model without the attributes, or for each class the column of its
    probability. Null audits one model alone."""
    personalized: ModelColumn | None = "personalized"
    """Predictions of the model with the attributes. Null only for a trade-off alone."""
    count: str | None = None
    """How many people each line stands for, as from a SQL `GROUP BY`."""
    subject: str | None = None
    """A person's id, by which repeats are refused or averaged. It is never stored."""
    weight: str | None = None
    """How many people in the population each row stands for. Unlike `count`, it adds no
    evidence."""
    cluster: str | None = None
    """The site, school or sampling unit whose rows may be alike. At most 10,000."""
    stratum: str | None = None
    """The stratum inside which clusters were drawn."""
    arm: str | None = None
    """In long form or an experiment: which model a row is from."""
    value: str | None = None
    """In long form or an experiment: that model's prediction, score or loss."""
    time: str | None = None
    """The time to the event or to censoring. A duration counts in days."""
    event: str | None = None
    """What happened at that time: 0 for censored, and 1 for the event."""


class GuardColumns(Member):
    """The columns of a guard's own losses or scores."""

    generic: str | None = None
    """The generic model's."""
    personalized: str | None = None
    """The personalized model's."""
    value: str | None = None
    """In long form or an experiment, in place of both."""

    @property
    def prefix(self) -> str:
        """It names their roles in a tally, whatever the order of the guards."""
        return f"guard{zlib.crc32(self.model_dump_json().encode()):x}."


class Arms(Member):
    """What `columns.arm` calls the two models."""

    generic: Value = "generic"
    """The generic model, or the control arm."""
    personalized: Value = "personalized"
    """The personalized model, or the treatment arm."""


def number_as_text(version: object) -> object:
    return str(version) if type(version) is int else version


DIGEST_PATTERN = r"^sha256:[0-9a-f]{64}$"


class ModelRef(Member):
    """The model under audit, for finding its audits later."""

    name: str = Field(min_length=1, max_length=256)
    """The model's name."""
    version: str | None = Field(None, max_length=128)
    """Its version. A whole number is taken as text."""
    digest: str | None = Field(None, pattern=DIGEST_PATTERN, exclude_if=lambda value: value is None)
    """`sha256:` and the hash of its file or folder. The gate then opens for those bytes only."""

    _as_text = field_validator("version", mode="before", json_schema_input_type=str | int | None)(
        number_as_text
    )


class ModelThresholds(Member):
    """A threshold for each model."""

    generic: float
    """The generic model predicts `positive_label` from this score up."""
    personalized: float
    """The personalized model does from this score up."""


Range = Annotated[
    list[Annotated[float, Field(ge=-1e60, le=1e60)]], Field(min_length=2, max_length=2)
]


class ModelRanges(Member):
    """A range of scores for each model."""

    generic: Range
    """The generic model's lowest and highest possible score."""
    personalized: Range
    """The personalized model's."""


def _one_or_each(value: object) -> str:
    return "<each>" if isinstance(value, dict | Member) else "<one>"


Threshold = Annotated[
    Annotated[float, Tag("<one>")] | Annotated[ModelThresholds, Tag("<each>")],
    Discriminator(_one_or_each),
]
ScoreRange = Annotated[
    Annotated[Range, Tag("<one>")] | Annotated[ModelRanges, Tag("<each>")],
    Discriminator(_one_or_each),
]
MaxDifference = Annotated[float, Field(ge=1e-60, le=1e120)]
OwnName = Annotated[str, Field(min_length=1, max_length=40)]
Power = Annotated[float, Field(ge=1, le=2)]
Quantile = Annotated[float, Field(gt=0, lt=1)]


class Costs(Member):
    """The price of each kind of mistake, in any one unit."""

    false_positive: float = Field(ge=0, le=1e60)
    """The cost of predicting `positive_label` for a negative case."""
    false_negative: float = Field(ge=0, le=1e60)
    """The cost of missing a positive case."""


class Guard(Member):
    """A further condition for a certificate."""

    metric: Annotated[MetricName, OPEN_ENUM]
    """The metric to guard."""
    required_gain: float = 0.0
    """What every group must gain on it. On a rate, -0.02 tolerates a loss of under 2 points."""
    threshold: Threshold | None = None
    """Its own threshold. By default, the audit's."""
    costs: Costs | None = None
    """Its own costs. By default, the audit's."""
    max_difference: MaxDifference | None = None
    """A promise about this metric's losses, like the audit's member of this name."""
    value_range: Range | None = None
    """Its own promise about the values. By default the audit's, unless it has `columns`."""
    columns: GuardColumns | None = None
    """For `loss` and `score`: columns of its own, such as toxicity or latency."""
    metric_name: OwnName | None = None
    """What the answer calls that loss or score."""
    power: Power | None = None
    """Its own `power`. By default, the audit's."""
    quantile: Quantile | None = None
    """Its own `quantile`. By default, the audit's."""


class BootstrapSpec(Member):
    """Settings of the bootstrap test and of the intervals for generalized entropy."""

    resamples: int = Field(999, ge=0, le=1_000_000)
    """How many resamples to draw. 0 turns the bootstrap off."""
    seed: int = Field(0, ge=0, le=2**53)
    """The same seed gives the same result."""


class EntropySpec(Member):
    """Generalized entropy of each person's benefit, a·(prediction − label) + c."""

    alphas: list[Annotated[float, Field(ge=0, le=10)]] = Field([0.0, 1.0, 2.0], max_length=16)
    """Orders of the index. Low ones stress the worst off, high ones the best off."""
    a: float = Field(5.0, ge=1e-6, le=1e9)
    """How far a mistake moves the benefit."""
    c: float = Field(8.0, ge=1e-6, le=1e9)
    """The benefit of a right prediction; at least `a`."""
    favorable_label: Value | None = None
    """The outcome that a person wants. By default, `positive_label`."""


class EnvySpec(Member):
    """Would a group do better by reporting that it is another?"""

    columns: dict[str, GroupValues] = Field(min_length=1, max_length=64)
    """Each column of personalized predictions, with the reported group that it stands for."""
    tolerance: float = Field(0.01, ge=0)
    """How much a group may gain by misreporting before that counts as envy."""


class Split(Member):
    """Which rows the trade-off is fitted on. The rest are held out."""

    column: str
    """The column that tells the parts apart."""
    fit: Value
    """Its value in the rows to fit on."""


class TradeoffSpec(Member):
    """The least error that a threshold on a score can reach under a cap on entropy."""

    score: str
    """The column with the probability of `positive_label`."""
    alpha: float = Field(0.0, ge=0, le=10)
    """The order of the index."""
    gammas: list[Annotated[float, Field(ge=0)]] | None = Field(None, min_length=1, max_length=200)
    """The caps. By default, 20 over the range where they matter."""
    split: Split | None = None
    """Fit on some rows and evaluate on the rest."""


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
