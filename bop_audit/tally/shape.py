"""What a tally counts: the spec members that shaped it, and the sections that follow from them.

A column is known by its role: `group0`, `label`, `generic`, `personalized`, `envy0` and so on.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

# Which class is positive is settled only when a tally is cleaned. So each row's losses are kept
# for every way in which its label could be read: as 0, as 1, or as the number that it spells.
LabelReading = Literal["negative", "positive", "number"]

# The values of a model's key where its column holds numbers. The key is null where it has none.
IN_UNIT_RANGE, OUTSIDE_UNIT_RANGE = range(2)
# The values of the key `numeric`, which says what the label is where labels may be amounts.
TEXT, NUMBER, ONE_OF_MANY_NUMBERS = range(3)
# The values of the key `status`: what had become of a person by the horizon.
CENSORED, EVENT, COMPETING_EVENT, EVENT_FREE = range(4)
# Beside labels of 0 and 1 alone, a label from here up is likelier a code than a count.
FAR_OFF = 7
# The key `score` is the largest i from 0 to this with score >= i / SCORE_STEPS.
SCORE_STEPS = 200
# The key `gain_bin` is the first 12 bits of a row's gain as a float: its sign and its exponent.
GAIN_BITS = 12
# For AUC, a score's key is its log-odds in fine or coarse steps, counted from −LOG_ODDS_LIMIT.
LOG_ODDS_LIMIT, FINE_STEPS, COARSE_STEPS = 40, 512, 32
LOSS_SUMS = ("baseline", "personalized", "gain", "squares", "lowest", "highest")
# The key `weighs` is 0 for a weight of 0. The key `weight_bin` is the weight's first 14 bits as a
# float, which cut each doubling into four. With whole doublings, the unit of the weights would move
# some bounds by 0.2%.
WEIGHT_BITS = 14
WEIGHT_SUMS = ("weight", "weight.squares", "weight.highest")
# With weights w and gains x, the losses and `gain` are weighted, `cross` is the sum of w²x, and
# `gain.squares` that of w²x².
WEIGHTED_LOSS_SUMS = (
    *("baseline", "personalized", "gain", "cross", "gain.squares", "lowest", "highest"),
    *WEIGHT_SUMS,
)
MAX_CLUSTERS = 10_000
# Where rows are averaged, the key `scope` says what one observation is.
PERSON_IN_A_GROUP, WHOLE_PERSON = range(2)
# What is kept about each column of numbers, so that input mistakes can be noticed.
MOMENTS = ("sum", "squares", "lowest", "highest")
# Where the columns hold losses or scores: the rows on which each, and both, are not 0.
NONZERO_SUMS = ("generic.nonzero", "personalized.nonzero", "both.nonzero")
DESIGN_ROLES = ("weight", "stratum", "cluster")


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
    parameter: float | None = None  # such as a quantile
    prefix: str = ""  # of the roles of the columns that hold these losses

    @property
    def section(self) -> str:
        parameter = "" if self.parameter is None else f" {self.parameter!r}"
        return f"{self.prefix}{self.metric}{parameter}/{self.baseline}/{self.reading}"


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


def placement_section(baseline: str) -> str:
    return f"placements/{baseline}"


def by_cluster(section: str) -> str:
    return f"clusters/{section}"


@dataclass(frozen=True)
class Averaging:
    """A person's mean gain can be taken only once classes and groups are resolved.

    So a tally of such means serves only the spec that it was made for.
    """

    members: str  # the spec members on which the means depend, as JSON
    questions: tuple[str, ...]  # the values of the key `question`: a baseline, and a metric on it


@dataclass(frozen=True)
class SectionPlan:
    """The columns of one section, beside its groups and counts."""

    keys: tuple[str, ...]
    sums: tuple[str, ...] = ()
    # The section that counts the same people: `main`, `score`, or a further model column's role.
    # A gap in a further column costs that column's sections the row, and no others. The parts
    # `people` and `placements` are made after cleaning, and have none of the keys of `main`.
    part: str = "main"
    loss: KeptLoss | None = None
    scores_of: str | None = None  # the model whose scores the sums are about

    @property
    def counts_rows(self) -> bool:
        return self.part not in ("people", "placements")


@dataclass(frozen=True)
class Shape:
    attributes: tuple[Attribute, ...] = ()
    explored: int = 0  # how many of the last attributes form slices but not groups
    label: str | None = None
    models: dict[str, str] = field(default_factory=dict)  # the column of each model, by role
    count: str | None = None
    subject: str | None = None
    weight: str | None = None
    cluster: str | None = None
    stratum: str | None = None
    averaging: Averaging | None = None
    threshold: Thresholds | None = None
    guard_thresholds: tuple[Thresholds, ...] = ()  # those that differ from the audit's own
    metric: str | None = None  # the audit's own, unless it is a function of predicted classes
    losses: tuple[KeptLoss, ...] = ()
    labels_may_be_amounts: bool = False
    ranked: tuple[str, ...] = ()  # the baseline columns whose ranking is compared
    score_ranges: ScoreRanges = field(default_factory=ScoreRanges)
    # Scores on grids add up. Sums of placements show no score, but are those of a whole table, and
    # hold only for the spec's fields in `ranked_under`, which is JSON.
    has_placements: bool = False
    ranked_under: str = "{}"
    calibration: bool = False
    # The group that each envy column stands for.
    envy: dict[str, dict[str, str | None]] = field(default_factory=dict)
    # The attribute that each of the models `without0`, `without1` and so on was trained without.
    without: tuple[str, ...] = ()
    score: str | None = None
    split: str | None = None
    fit: str | None = None  # only a default for later specs, since the split's values are all kept
    guard_columns: dict[str, str] = field(default_factory=dict)  # by role
    # Where rows are prepared: the columns that are read in place of the models', by role. The
    # spec's fields that say how, and any that pick a metric of a family, are kept as JSON.
    inputs: dict[str, str] = field(default_factory=dict)
    prepared_under: str = "{}"
    has_arms: bool = False
    has_follow_up: bool = False
    has_totals: bool = False  # of observed and expected amounts

    @cached_property
    def as_read(self) -> "Shape":
        """What a reader is asked for."""
        if not self.inputs:
            return self
        weight = None if self.has_follow_up else self.weight
        return replace(self, models=self.inputs, guard_columns={}, weight=weight)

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

    @cached_property
    def without_roles(self) -> dict[str, str]:
        """The role of the model without each attribute."""
        return {attribute: f"without{index}" for index, attribute in enumerate(self.without)}

    @cached_property
    def further_roles(self) -> list[str]:
        return [role for role in self.models if role not in self.audited_roles]

    @property
    def grouping(self) -> int:
        """How many of the first attributes form groups."""
        return len(self.attributes) - self.explored

    @property
    def first_pass(self) -> "Shape":
        """What can be counted before groups and classes are resolved."""
        if self.averaging:
            return replace(self, averaging=None, losses=(), calibration=False)
        return replace(self, ranked=(), has_placements=False) if self.has_placements else self

    @property
    def has_grids(self) -> bool:
        return bool(self.ranked) and not self.has_placements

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
            **{role: getattr(self, role) for role in DESIGN_ROLES},
            **self.models,
            **self.guard_columns,
        }
        return {role: column for role, column in named.items() if column is not None}

    @cached_property
    def sections(self) -> dict[str, SectionPlan]:
        """Each extra column gets its own section.

        In one table, the number of cells would grow with the product of the columns' values.
        """
        label = ("label",) * (self.label is not None) + ("numeric",) * self.labels_may_be_amounts
        main = (*label, *(key for role in self.audited_roles for key in self._keys_of(role)))
        main += ("weighs",) * (self.weight is not None) + ("arm", "capped") * self.has_arms
        parts = {"main": main} | {r: (*main, *self._keys_of(r)) for r in self.further_roles}
        mass, rows_are_weighted = self._mass_sums, bool(self.weight and not self.averaging)
        # Only the sections from which bounds come need the weights sorted into bins.
        binned = ("weight_bin",) * rows_are_weighted
        plans = {
            part: SectionPlan((*keys, *binned), (*self.evidence_sums(part), *mass), part)
            for part, keys in parts.items()
        }
        if self.score is not None:
            split = ("split",) * (self.split is not None)
            plans["score"] = SectionPlan((*main, "score", *split), mass, part="score")
        sums = WEIGHTED_LOSS_SUMS if rows_are_weighted else LOSS_SUMS
        for loss in self.losses:
            part = self.part_of(loss.baseline)
            plans[loss.section] = SectionPlan((*parts[part], *binned, "gain_bin"), sums, part, loss)
        for baseline in self.ranked if self.has_placements else ():
            plans[placement_section(baseline)] = SectionPlan(
                ("ranked_in", "class", "gain_bin", *binned),
                (*sums, "rounding.highest"),
                "placements",
            )
        for baseline in self.ranked if self.has_grids else ():
            part, pair = self.part_of(baseline), dict.fromkeys([baseline, "personalized"])
            for role in pair:
                keys, ends = (*parts[part], f"{role}.fine"), ("lowest", "highest", *mass[:1])
                plans[rank_section(baseline, role)] = SectionPlan(keys, ends, part, scores_of=role)
            keys = (*parts[part], *binned, *(f"{role}.coarse" for role in pair))
            plans[rank_section(baseline)] = SectionPlan(keys, mass, part)
        for role in self.audited_roles if self.calibration else ():
            keys = (*main, f"{role}.step")
            plans[f"calibration/{role}"] = SectionPlan(keys, ("score", *mass), scores_of=role)
        for role in self.audited_roles if self.has_totals else ():
            plans[f"totals/{role}"] = SectionPlan(
                main, ("expected", "observed", *mass), scores_of=role
            )
        if self.has_follow_up:
            plans["follow_up"] = SectionPlan(("status",), ("pseudo.highest", "time.highest"))
        if self.averaging:
            plans |= self._people_sections()
        if self.cluster is not None:
            plans |= self._cluster_sections(plans)
        return plans

    def _people_sections(self) -> dict[str, SectionPlan]:
        weighted = self.weight is not None
        keys = ("question", "scope", *["reading"] * self.labels_may_be_amounts, "gain_bin")
        keys += ("weight_bin",) * weighted + ("arm",) * self.has_arms
        return {
            "people": SectionPlan(keys, WEIGHTED_LOSS_SUMS if weighted else LOSS_SUMS, "people")
        }

    def _cluster_sections(self, plans: dict[str, SectionPlan]) -> dict[str, SectionPlan]:
        """For each section from which a gain comes: its weights and gains, cluster by cluster."""
        if self.averaging:
            names = ["main", "people"]
        else:
            ranks = [rank_section(each, r) for each in self.ranked for r in (each, "personalized")]
            if self.has_placements:
                ranks = [placement_section(baseline) for baseline in self.ranked]
            names = ["main", *self.further_roles, *(loss.section for loss in self.losses), *ranks]
        found = {}
        for name in names:
            plan = plans[name]
            keys = [key for key in plan.keys if key not in ("gain_bin", "weight_bin")]
            keys += ["stratum"] * (name == "main" and self.stratum is not None)
            sums = tuple(total for total in plan.sums if total in ("weight", "gain"))
            found[by_cluster(name)] = replace(plan, keys=(*keys, "cluster"), sums=sums)
        return found

    @property
    def _mass_sums(self) -> tuple[str, ...]:
        """Where rows are averaged, each is a share of a person, and `people` adds those up."""
        return WEIGHT_SUMS * (self.weight is not None) + ("people",) * bool(self.averaging)

    def roles_in(self, part: str) -> list[str]:
        """The models that a part compares. The first is its baseline."""
        return self.audited_roles if part == "main" else [part, "personalized"]

    def described(self, part: str) -> list[str]:
        """The columns of numbers whose `MOMENTS` are kept. `outcome` is the label as a number."""
        counted = part == "main" and self.count is not None
        roles = self.roles_in(part) if self.scored else []
        roles = [*roles, *(self.guard_columns if part == "main" else ())]
        return roles + ["outcome"] * self.labels_may_be_amounts + ["count"] * counted

    def evidence_sums(self, part: str) -> tuple[str, ...]:
        """What doubts are read from. `product` is of the two models' numbers, and `lines` counts
        lines where people differ."""
        described = self.described(part)
        names = [f"{role}.{moment}" for role in described for moment in MOMENTS]
        if self.scored and len(self.roles_in(part)) == 2:
            names += ["product", *NONZERO_SUMS * (part == "main" and self.label is None)]
        return (*names, *["lines"] * ("count" in described))

    def part_of(self, role: str) -> str:
        """The section that counts a model column."""
        return "main" if role in self.audited_roles or role in self.guard_columns else role

    def finer(self, asked: Attribute) -> int | None:
        """The position of the attribute that has this column, and all of these bin edges."""
        for position, made in enumerate(self.attributes):
            alike = made.column == asked.column and bool(made.bins) == bool(asked.bins)
            if alike and set(asked.bins) <= set(made.bins):
                return position
        return None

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
        if self.has_arms:
            sizes |= {"arm": 2, "capped": 2}
        if self.has_follow_up:
            sizes["status"] = 4
        if self.has_placements:
            sizes["class"] = 2
        if self.losses or self.averaging or self.has_placements:
            sizes["gain_bin"] = 2**GAIN_BITS
        if self.averaging:
            sizes["scope"] = 2
        if self.weight is not None:
            sizes |= {"weighs": 2, "weight_bin": 2**WEIGHT_BITS}
        return sizes
