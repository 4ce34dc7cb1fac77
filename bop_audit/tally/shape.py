"""What a tally counts: the spec members that shaped it, and the sections that follow from them.

A column is known by its role: `group0`, `label`, `generic`, `personalized`, `envy0` and so on.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import orjson

from bop_audit.errors import spec_error

# Which class is positive is settled only when a tally is cleaned. So each row's losses are kept
# for every way in which its label could be read: as 0, as 1, or as the number that it spells.
LabelReading = Literal["negative", "positive", "number"]

# The values of a model's key where its column holds numbers. The key is null where it has none.
IN_UNIT_RANGE, OUTSIDE_UNIT_RANGE = range(2)
# The values of the key `numeric`, which says what the label is where labels may be amounts.
TEXT, NUMBER, ONE_OF_MANY_NUMBERS = range(3)
# The key `score` is the largest i from 0 to this with score >= i / SCORE_STEPS.
SCORE_STEPS = 200
# The key `gain_bin` is the first 12 bits of a row's gain as a float: its sign and its exponent.
GAIN_BINS = 2**12
LOSS_SUMS = ("baseline", "personalized", "gain", "squares", "lowest", "highest")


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
class SectionPlan:
    """The columns of one section, beside its groups and counts."""

    keys: tuple[str, ...]
    sums: tuple[str, ...] = ()
    # The section that counts the same people: `main`, `score`, or a further model column's role.
    # A gap in a further column costs that column's sections the row, and no others.
    part: str = "main"
    loss: KeptLoss | None = None


@dataclass(frozen=True)
class Shape:
    attributes: tuple[Attribute, ...]
    label: str | None
    models: dict[str, str]  # the column of each model, by role
    count: str | None
    subject: str | None
    threshold: Thresholds | None
    metric: str | None  # the audit's own metric, unless it is a function of predicted classes
    losses: tuple[KeptLoss, ...]
    labels_may_be_amounts: bool
    envy: dict[str, dict[str, str | None]]  # the group that each envy column stands for
    score: str | None
    split: str | None
    fit: str | None  # only a default for later specs, since the split's values are all kept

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
        return [self.threshold] if self.threshold else []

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
        plans = {"main": SectionPlan(main)}
        for role in self.models:
            if role not in self.audited_roles:
                plans[role] = SectionPlan((*main, *self._keys_of(role)), part=role)
        if self.score is not None:
            split = ("split",) * (self.split is not None)
            plans["score"] = SectionPlan((*main, "score", *split), part="score")
        for loss in self.losses:
            part = "main" if loss.baseline in self.audited_roles else loss.baseline
            keys = (*plans[part].keys, "gain_bin")
            plans[loss.section] = SectionPlan(keys, LOSS_SUMS, part, loss)
        return plans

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
            members["threshold"] = self.threshold.personalized
        if self.metric is not None:
            members["metric"] = self.metric
        if self.envy:
            members["envy"] = {"columns": self.envy}
        if self.score is not None:
            members["tradeoff"] = {"score": self.score}
            if self.split is not None:
                members["tradeoff"]["split"] = {"column": self.split, "fit": self.fit}
        return members


def require_same(made: Shape, asked: Shape) -> None:
    """Refuse a spec that differs from a tally's in a member that shaped it."""
    asked = replace(asked, fit=made.fit)
    if made == asked:
        return
    before, now = made.members(), asked.members()
    name = next((name for name in before | now if before.get(name) != now.get(name)), "columns")
    first, second = (orjson.dumps(m.get(name)).decode()[:500] for m in (before, now))
    raise spec_error(
        f"The tally was made with `{name}` as {first}, and cannot be used with {second}. "
        "Keep that member as it was, or tally the rows again with the new spec.",
        f"/{name}",
        "tally_mismatch",
    )
