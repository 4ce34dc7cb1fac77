"""A rollout as the library hands it out: able to say which model each row of a table gets."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from bop_audit.errors import Conflict
from bop_audit.schemas import review
from bop_audit.schemas import rollout as replies
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.result_base import GroupName
from bop_audit.schemas.rollout import RolloutAttribute
from bop_audit.tables.assigning import Assignment, assign
from bop_audit.tables.cleaning.spellings import bin_names
from bop_audit.tables.local import local_limits, local_source


class Rollout(replies.Rollout):
    """Who gets which model. `Rollout.model_validate_json` loads one that was saved.

    Each method takes a table in any form that `audit` does. It needs only the attribute columns.
    """

    def assign(self, table: Any) -> pl.Series:
        """`personalized` or `generic` for each row, in the table's order."""
        found = self._assignment(table, {})
        names = [("generic", "personalized")[each] for each in self._chosen(found)]
        return pl.Series("rollout", names).gather(found.of_row)

    def apply(
        self, table: Any, *, generic: str = "generic", personalized: str = "personalized"
    ) -> pl.Series:
        """Each row's prediction, from the column of the model that the row gets."""
        found = self._assignment(table, {"generic": generic, "personalized": personalized})
        chosen = pl.when(pl.Series(self._chosen(found)).gather(found.of_row))
        prediction = chosen.then(pl.col("personalized")).otherwise(pl.col("generic"))
        return found.predictions.select(prediction.alias("prediction")).to_series()

    def fallback_groups(self, table: Any) -> list[GroupName]:
        """The table's groups that keep the generic model, for an audit of the mixed release."""
        found = self._assignment(table, {})
        columns = [attribute.column for attribute in self.attributes]
        return [
            dict(zip(columns, group, strict=True))
            for group, is_chosen in zip(found.groups, self._chosen(found), strict=True)
            if not is_chosen
        ]

    def _assignment(self, table: Any, models: Mapping[str, str]) -> Assignment:
        limits = local_limits(None)
        return assign(local_source(table, limits), self.attributes, self.spellings, models, limits)

    def _chosen(self, found: Assignment) -> list[bool]:
        names = {tuple(group[a.column] for a in self.attributes) for group in self.personalized}
        return [group in names for group in found.groups]


class Gate(review.Gate):
    """Whether a version may be released now. It is true only if that is `allowed`."""

    rollout: Rollout | None = None
    """For a partial release, the only groups that may get the model. None means everybody."""


def rollout_of(audit: Audit, groups: Iterable[Mapping[str, Any]]) -> Rollout:
    """`groups` yields every group of the audit, as a record. A rejected version goes to nobody."""
    decision = audit.result.decision if audit.result else None
    if decision is None:
        raise Conflict(
            "no_decision",
            "This audit has no decision, so it gives no rollout. It must have succeeded, compare "
            "two models, and be made by release 0.2.0 or later: audit its table or tally again.",
        )
    seen: dict[str, set[str]] = {column: set() for column in audit.spec.attributes}
    personalized = []
    for record in groups:
        for column, value in record["group"].items():
            if value is not None:
                seen[column].add(value)
        if record["rollout"] == "personalized" and not audit.rejections:
            personalized.append(record["group"])
    return Rollout(
        audit_id=audit.id,
        action="keep_generic" if audit.rejections else decision.action,
        attributes=[
            RolloutAttribute(column=each, bins=None, values=sorted(seen[each]))
            if isinstance(each, str)
            else RolloutAttribute(column=each.column, bins=each.bins, values=bin_names(each.bins))
            for each in audit.spec.groups
        ],
        spellings=audit.spec.spellings,
        personalized=personalized,
        default="generic",
    )
