"""The sections of a result that say what the rows support. None of them changes the verdict."""

from typing import Annotated, Literal

from pydantic import Field

from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.schemas.result_base import GroupName, Section, Verdict

Action = Annotated[
    Literal["check_input", "release", "release_in_part", "keep_generic", "collect_more"], OPEN_ENUM
]
Worth = Annotated[Literal["worth_asking", "negligible", "undecided"], OPEN_ENUM]


class BoundedGain(Section):
    """A gain with one-sided bounds. Each is null where the rows cannot give it."""

    gain: float | None
    """The gain that was seen."""
    lower: float | None
    """A lower bound on the true gain."""
    upper: float | None
    """An upper bound on the true gain."""
    generic_risk: float | None = None
    """The mean loss of the model that is compared with, of which the gain is a share."""


class Shortfall(Section):
    """A group that more rows would probably pass."""

    group: GroupName
    """The group."""
    rows: int
    """Its people that the metric uses."""
    rows_needed: int
    """The size of a new sample of it that would pass every condition that it now misses."""


class Decision(Section):
    """What to release, and to whom."""

    action: Action
    """The first that applies: `check_input` while a doubt is open; `release` if certified;
    `release_in_part` if some group is confirmed; `keep_generic` if violated, or if `negligible`
    with no undecided group; and else `collect_more`."""
    overall: BoundedGain
    """All audited rows as one group, with each bound at the audit's confidence."""
    worthwhile_gain: float | None
    """The spec's, or else 1% of the generic model's overall risk."""
    negligible: bool
    """Whether the overall upper bound lies below `worthwhile_gain`."""
    groups_confirmed: int
    """The groups whose `rollout` is `personalized`. The chance that any of them gains too little
    is at most 1 − confidence."""
    share_confirmed: float | None
    """The share of people in those groups; with weights, of the population."""
    rollout_gain: float | None
    """The overall gain that was seen, had only those groups got the personalized model. They were
    chosen on these rows, so it is optimistic. Null for `auc`."""
    unguarded_harm: bool | None = None
    """Whether one of those groups is shown to get more false alarms or more missed cases."""
    fallback_groups: int
    """The groups that the spec keeps on the generic model."""
    fallback_rows: int | None
    """Their people."""
    most_hopeful: GroupName | None
    """Under `keep_generic`: of the groups that were seen to gain, the one with the highest lower
    bound."""
    undecided_count: int | None = 0
    """Under `collect_more` with a negligible overall gain: the groups that may still gain
    `worthwhile_gain`."""
    undecided_groups: list[GroupName] = Field(default_factory=list)
    """The first 10 of them, the highest gain first."""
    shortfalls: list[Shortfall]
    """Unless all are confirmed: up to 10 undecided groups, those nearest to passing first."""


class Slice(BoundedGain):
    """The people who share a value of one column, or of two."""

    group: GroupName
    """Those columns, each with its value."""
    rows: int
    """The slice's people that the metric uses."""
    finding: Verdict
    """Against the required gain. All slices' findings hold together, at the audit's confidence."""


class Level(Section):
    """All slices along one column, or along one pair."""

    attributes: list[str]
    """The columns."""
    slices: int
    """The number of slices."""
    verdict: Verdict
    """`certified` if every slice is, and `violated` if any is."""


class Slices(Section):
    """The audit's metric on each column alone and on each pair, short of the groups themselves."""

    count: int
    """The number of slices."""
    violated: int
    """How many of them are violated."""
    pairs_dropped: bool
    """Whether pairs of columns were left out, as there would be over 20,000 slices."""
    smallest_part: int | None
    """The fewest people who share their values in all columns of `groups` and `explore`."""
    levels: list[Level]
    """A verdict for each column and each pair."""
    items: list[Slice]
    """The first 100 slices: violated ones, and then by gain from the lowest."""


class ValueGain(BoundedGain):
    """What the people with one value of an attribute gain from its use."""

    value: str | None
    """The value."""
    rows: int
    """Its people that the metric uses."""


class AttributeWorth(BoundedGain):
    """The personalized model against the one trained without an attribute."""

    attribute: str
    """The attribute."""
    values: list[ValueGain]
    """The gain by the attribute's value, if it is in `groups` or `explore`; the 100 with the
    highest lower bounds."""
    finding: Worth
    """`worth_asking` if the overall or any value's lower bound exceeds `worthwhile_gain`; else
    `negligible` if the overall upper bound and every value's are below it; else `undecided`."""
