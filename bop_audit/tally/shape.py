"""The spec members that decide what a tally counts, and the sections that follow from them."""

from typing import Any, Literal

import msgspec

from bop_audit.errors import spec_error

RealMetric = Literal["squared_error", "absolute_error", "log_loss", "loss"]
Target = Literal["negative", "positive", "number"]

# The key of a model column that holds numbers is the sum of these flags, or null if missing.
REACHES_THRESHOLD = 1
NOT_A_PROBABILITY = 2
# The key `numeric` says what the label of a squared or absolute error is.
TEXT, NUMBER, ONE_OF_MANY_NUMBERS = range(3)


class Attribute(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    column: str
    bins: tuple[float, ...] = ()


class Shape(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Part of the tally file: a change here needs a new version there."""

    attributes: tuple[Attribute, ...]
    label: str | None
    generic: str | None
    personalized: str | None
    count: str | None
    subject: str | None
    threshold: float | None
    metric: RealMetric | None
    envy: dict[str, dict[str, str | None]]
    score: str | None
    split: str | None
    fit: str | None  # only a default for later specs, since the split's values are all kept

    @property
    def group_roles(self) -> list[str]:
        return [f"group{index}" for index in range(len(self.attributes))]

    @property
    def model_roles(self) -> list[str]:
        return [role for role in ("generic", "personalized") if getattr(self, role) is not None]

    @property
    def envy_roles(self) -> dict[str, str]:
        return {f"envy{index}": column for index, column in enumerate(sorted(self.envy))}

    @property
    def prediction_roles(self) -> list[str]:
        return [*self.model_roles, *self.envy_roles]

    @property
    def scored(self) -> bool:
        """Whether the prediction columns hold numbers rather than classes."""
        return self.metric is not None or self.threshold is not None

    @property
    def regression(self) -> bool:
        return self.metric in ("squared_error", "absolute_error")

    @property
    def targets(self) -> tuple[Target, ...]:
        """Which class is positive is settled later, so losses are kept for each reading."""
        if self.regression:
            return "negative", "positive", "number"
        return ("negative", "positive") if self.metric == "log_loss" else ("number",)

    @property
    def columns(self) -> dict[str, str]:
        """The column that plays each role."""
        plain = ("label", "generic", "personalized", "score", "split", "count", "subject")
        return {
            **{r: a.column for r, a in zip(self.group_roles, self.attributes, strict=True)},
            **{role: getattr(self, role) for role in plain if getattr(self, role) is not None},
            **self.envy_roles,
        }

    @property
    def sections(self) -> dict[str, list[str]]:
        """The keys of each section. Apart they add up; as one table they would multiply."""
        main = ["label"] * (self.label is not None) + ["numeric"] * self.regression
        main += self.model_roles
        sections = {"main": main} | {role: [*main, role] for role in self.envy_roles}
        if self.score is not None:
            sections["score"] = [*main, "score"] + ["split"] * (self.split is not None)
        return sections

    @property
    def steps(self) -> dict[str, int]:
        """For keys that are whole numbers made from a column, how many values they can take."""
        steps = {
            role: len(attribute.bins) + 1
            for role, attribute in zip(self.group_roles, self.attributes, strict=True)
            if attribute.bins
        }
        steps |= dict.fromkeys(self.prediction_roles if self.scored else [], 4)
        steps |= {"numeric": 3} if self.regression else {}
        return steps | ({"score": 201} if self.score is not None else {})

    def has_moments(self, section: str) -> bool:
        return self.metric is not None and section != "score" and bool(self.model_roles)

    def members(self) -> dict[str, Any]:
        """The shape in the words of a spec."""
        roles = ("label", "generic", "personalized", "count", "subject")
        members: dict[str, Any] = {
            "groups": [
                {"column": item.column, "bins": list(item.bins)} if item.bins else item.column
                for item in self.attributes
            ],
            "columns": {role: getattr(self, role) for role in roles},
        }
        if self.threshold is not None:
            members["threshold"] = self.threshold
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
    asked = msgspec.structs.replace(asked, fit=made.fit)
    if made == asked:
        return
    before, now = made.members(), asked.members()
    name = next((name for name in before | now if before.get(name) != now.get(name)), "columns")
    first, second = (msgspec.json.encode(m.get(name)).decode()[:500] for m in (before, now))
    raise spec_error(
        f"The tally was made with `{name}` as {first}, and cannot be used with {second}. "
        "Keep that member as it was, or tally the rows again with the new spec.",
        f"/{name}",
        "tally_mismatch",
    )
