"""What a tally counts: the spec members that shaped it, and the sections that follow from them.

A column is known by its role: `group0`, `label`, `generic`, `personalized`, `envy0` and so on.
"""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import orjson

from bop_audit.errors import Invalid, spec_error

# Which class is positive is settled only when a tally is cleaned. So each row's losses are kept
# for every way in which its label could be read: as 0, as 1, or as the number that it spells.
LabelReading = Literal["negative", "positive", "number"]

# The values of a model's key where its column holds numbers. The key is null where it has none.
IN_UNIT_RANGE, OUTSIDE_UNIT_RANGE = range(2)
# The values of the key `numeric`, which says what the label is where labels may be amounts.
TEXT, NUMBER, ONE_OF_MANY_NUMBERS = range(3)
# Beside labels of 0 and 1 alone, a label from here up is likelier a code than a count.
FAR_OFF = 7
# The key `score` is the largest i from 0 to this with score >= i / SCORE_STEPS.
SCORE_STEPS = 200
# The key `gain_bin` is the first 12 bits of a row's gain as a float: its sign and its exponent.
GAIN_BINS = 2**12
# For AUC, a score's key is its log-odds in fine or coarse steps, counted from −LOG_ODDS_LIMIT.
LOG_ODDS_LIMIT, FINE_STEPS, COARSE_STEPS = 40, 512, 32
LOSS_SUMS = ("baseline", "personalized", "gain", "squares", "lowest", "highest")
# What the section `main` keeps about each column of numbers, so that slips can be noticed.
MOMENTS = ("sum", "squares", "lowest", "highest")


@dataclass(frozen=True)
class Attribute:
    column: str
    bins: tuple[float, ...] = ()


@dataclass(frozen=True)
class Thresholds:
    """The score from which each model predicts the positive class."""

    generic: float
    personalized: float

    def of(self, role: str) -> float:
        """Any further model column is the personalized model with other inputs."""
        return self.generic if role == "generic" else self.personalized

    def key(self, role: str) -> str:
        """The name of the key that says whether this model reaches its threshold."""
        return f"{role}>={self.of(role) + 0.0!r}"


@dataclass(frozen=True)
class KeptLoss:
    """The losses of a baseline column and of the personalized model, under one metric."""

    metric: str
    baseline: str
    reading: LabelReading

    @property
    def section(self) -> str:
        return f"{self.metric}/{self.baseline}/{self.reading}"


@dataclass(frozen=True)
class ScoreRanges:
    """The lowest and highest possible score of each model."""

    generic: tuple[float, float] = (0.0, 1.0)
    personalized: tuple[float, float] = (0.0, 1.0)

    def of(self, role: str) -> tuple[float, float]:
        return self.generic if role == "generic" else self.personalized


def rank_section(baseline: str, role: str | None = None) -> str:
    """The section with one model's fine steps; without a role, with both models' coarse steps."""
    return f"ranks/{baseline}/{role or 'both'}"


@dataclass(frozen=True)
class SectionPlan:
    """The columns of one section, beside its groups and counts."""

    keys: tuple[str, ...]
    sums: tuple[str, ...] = ()
    # The section that counts the same people: `main`, `score`, or a further model column's role.
    # A gap in a further column costs that column's sections the row, and no others.
    part: str = "main"
    loss: KeptLoss | None = None
    scores_of: str | None = None  # the model whose scores the sums are about


@dataclass(frozen=True)
class Shape:
    attributes: tuple[Attribute, ...] = ()
    label: str | None = None
    models: dict[str, str] = field(default_factory=dict)  # the column of each model, by role
    count: str | None = None
    subject: str | None = None
    threshold: Thresholds | None = None
    guard_thresholds: tuple[Thresholds, ...] = ()  # those that differ from the audit's own
    metric: str | None = None  # the audit's own, unless it is a function of predicted classes
    losses: tuple[KeptLoss, ...] = ()
    labels_may_be_amounts: bool = False
    ranked: tuple[str, ...] = ()  # the baseline columns whose ranking is compared
    score_ranges: ScoreRanges = field(default_factory=ScoreRanges)
    calibration: bool = False
    # The group that each envy column stands for.
    envy: dict[str, dict[str, str | None]] = field(default_factory=dict)
    score: str | None = None
    split: str | None = None
    fit: str | None = None  # only a default for later specs, since the split's values are all kept

    @cached_property
    def group_roles(self) -> list[str]:
        return [f"group{index}" for index in range(len(self.attributes))]

    @cached_property
    def audited_roles(self) -> list[str]:
        """The one or two models that the audit is about. The first is the baseline."""
        return [role for role in ("generic", "personalized") if role in self.models]

    @cached_property
    def envy_roles(self) -> dict[str, str]:
        return {role: column for role, column in self.models.items() if role.startswith("envy")}

    @property
    def scored(self) -> bool:
        """Whether the model columns hold numbers rather than classes."""
        return self.metric is not None or self.threshold is not None

    def thresholds_of(self, role: str) -> list[Thresholds]:
        own = [self.threshold] if self.threshold else []
        return [*own, *self.guard_thresholds] if role in self.audited_roles else own

    @cached_property
    def columns(self) -> dict[str, str]:
        """The column that plays each role."""
        named = {
            **{r: a.column for r, a in zip(self.group_roles, self.attributes, strict=True)},
            "label": self.label,
            **{role: self.models[role] for role in self.audited_roles},
            **{role: getattr(self, role) for role in ("score", "split", "count", "subject")},
            **self.models,
        }
        return {role: column for role, column in named.items() if column is not None}

    @cached_property
    def sections(self) -> dict[str, SectionPlan]:
        """Each extra column gets its own section.

        In one table, the number of cells would grow with the product of the columns' values.
        """
        label = ("label",) * (self.label is not None) + ("numeric",) * self.labels_may_be_amounts
        main = (*label, *(key for role in self.audited_roles for key in self._keys_of(role)))
        plans = {"main": SectionPlan(main, self._main_sums)}
        for role in self.models:
            if role not in self.audited_roles:
                plans[role] = SectionPlan((*main, *self._keys_of(role)), part=role)
        if self.score is not None:
            split = ("split",) * (self.split is not None)
            plans["score"] = SectionPlan((*main, "score", *split), part="score")
        for loss in self.losses:
            part = self.part_of(loss.baseline)
            keys = (*plans[part].keys, "gain_bin")
            plans[loss.section] = SectionPlan(keys, LOSS_SUMS, part, loss)
        for baseline in self.ranked:
            part, pair = self.part_of(baseline), dict.fromkeys([baseline, "personalized"])
            for role in pair:
                keys, sums = (*plans[part].keys, f"{role}.fine"), ("lowest", "highest")
                plans[rank_section(baseline, role)] = SectionPlan(keys, sums, part, scores_of=role)
            keys = (*plans[part].keys, *(f"{role}.coarse" for role in pair))
            plans[rank_section(baseline)] = SectionPlan(keys, part=part)
        for role in self.audited_roles if self.calibration else ():
            keys = (*main, f"{role}.step")
            plans[f"calibration/{role}"] = SectionPlan(keys, ("score",), scores_of=role)
        return plans

    @property
    def described(self) -> list[str]:
        """The columns of numbers whose `MOMENTS` are kept. `outcome` is the label as a number."""
        roles = self.audited_roles if self.scored else []
        return (
            roles + ["outcome"] * self.labels_may_be_amounts + ["count"] * (self.count is not None)
        )

    @property
    def _main_sums(self) -> tuple[str, ...]:
        """`product` is of the two models' numbers, and `lines` counts lines where people differ."""
        moments = [f"{role}.{moment}" for role in self.described for moment in MOMENTS]
        product = ["product"] * ("generic" in self.described)
        return (*moments, *product, *["lines"] * (self.count is not None))

    def part_of(self, role: str) -> str:
        """The section that counts a model column."""
        return "main" if role in self.audited_roles else role

    def _keys_of(self, role: str) -> tuple[str, ...]:
        return (role, *dict.fromkeys(each.key(role) for each in self.thresholds_of(role)))

    @cached_property
    def numbered_keys(self) -> dict[str, int]:
        """The keys that are whole numbers made from a column, and how many values each can take."""
        sizes = {
            role: len(attribute.bins) + 1
            for role, attribute in zip(self.group_roles, self.attributes, strict=True)
            if attribute.bins
        }
        for role in self.models if self.scored else ():
            sizes |= dict.fromkeys(self._keys_of(role), 2)
            sizes[f"{role}.step"] = SCORE_STEPS + 1
            sizes[f"{role}.fine"] = 2 * LOG_ODDS_LIMIT * FINE_STEPS + 1
            sizes[f"{role}.coarse"] = 2 * LOG_ODDS_LIMIT * COARSE_STEPS + 1
        if self.labels_may_be_amounts:
            sizes["numeric"] = 3
        if self.score is not None:
            sizes["score"] = SCORE_STEPS + 1
        if self.losses:
            sizes["gain_bin"] = GAIN_BINS
        return sizes

    def members(self) -> dict[str, Any]:
        """The shape in the words of a spec."""
        roles = ("label", "generic", "personalized", "count", "subject")
        members: dict[str, Any] = {
            "groups": [
                {"column": item.column, "bins": list(item.bins)} if item.bins else item.column
                for item in self.attributes
            ],
            "columns": {role: self.columns.get(role) for role in roles},
        }
        if self.threshold is not None:
            members["threshold"] = _for_each_model(self.threshold)
        if self.metric is not None:
            members["metric"] = self.metric
        if self.metric is not None and self.score_ranges != ScoreRanges():
            members["score_range"] = _for_each_model(self.score_ranges)
        if self.calibration:
            members["calibration"] = True
        if self.envy:
            members["envy"] = {"columns": self.envy}
        if self.score is not None:
            members["tradeoff"] = {"score": self.score}
            if self.split is not None:
                members["tradeoff"]["split"] = {"column": self.split, "fit": self.fit}
        return members


def _for_each_model(pair: Thresholds | ScoreRanges) -> Any:
    plain = orjson.loads(orjson.dumps(asdict(pair)))
    return plain["generic"] if pair.generic == pair.personalized else plain


def require_enough(made: Shape, asked: Shape) -> None:
    """Refuse a spec that a tally was not made for. It may leave out guards and calibration."""
    before, now = replace(made, fit=asked.fit).members(), asked.members()
    for members, shape in ((before, made), (now, asked)):
        members.pop("score_range", None)
        if asked.ranked and made.ranked:
            members["score_range"] = _for_each_model(shape.score_ranges)
    if not asked.calibration:
        before.pop("calibration", None)
    for name in before | now:
        if before.get(name) != now.get(name):
            first, second = (orjson.dumps(m.get(name)).decode()[:500] for m in (before, now))
            raise _mismatch(
                f"The tally was made with `{name}` as {first}, and cannot be used with {second}. "
                "Keep that member as it was",
                name,
            )
    kept = made.sections
    if made.labels_may_be_amounts != asked.labels_may_be_amounts or not all(
        name in kept and set(plan.keys) <= set(kept[name].keys)
        for name, plan in asked.sections.items()
    ):
        raise _mismatch(
            "The tally was made without a metric or a threshold that one of the `guards` needs. "
            "Leave that guard out",
            "guards",
        )


def _mismatch(cause_and_fix: str, member: str) -> Invalid:
    detail = f"{cause_and_fix}, or tally the rows again with the new spec."
    return spec_error(detail, f"/{member}", "tally_mismatch")
