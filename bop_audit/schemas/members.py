"""The parts that a spec is made of."""

import zlib
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    field_validator,
)

from bop_audit.metrics.catalogue import METRICS
from bop_audit.schemas.open_enums import OPEN_ENUM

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
