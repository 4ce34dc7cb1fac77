"""What each row means: its group, its class, and whether it counts.

Only the whole table can say, so averaging and ranking count the rows first and come back to them.
Rows with the same keys mean the same, so the rules for cleaning are applied to those few.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bop_audit.arrays import Flags
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.fallback import with_generic_keys
from bop_audit.tables.cleaning.groups import Groups
from bop_audit.tables.cleaning.missing import checked_roles, missing_in
from bop_audit.tables.cleaning.resolved import Resolved, resolve
from bop_audit.tables.counting.keys import coded_key, key_column
from bop_audit.tally.coded import Coded
from bop_audit.tally.raw import Tally, number_groups
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import Shape


@dataclass(frozen=True)
class Rules:
    """What cleaning resolved on the whole table."""

    spec: Spec
    spelled: tuple[Coded, ...]
    groups: Groups
    meaning: Resolved  # of labels and predictions; it has no sections

    @staticmethod
    def of(first_pass: Tally, shape: Shape, spec: Spec) -> "Rules":
        groups, _, resolved = resolve(first_pass, spec)
        return Rules(spec, first_pass.groups, groups, replace(resolved, shape=shape, sections={}))

    @property
    def shape(self) -> Shape:
        return self.meaning.shape

    def complete(self, cells: Cells, part: str) -> Flags:
        """The cells that lack nothing which this part of the audit needs."""
        roles = [role for some in checked_roles(self.shape, part) for role in some]
        return ~np.asarray(np.any([*missing_in(cells, roles, self.spec).values()], axis=0))


@dataclass(frozen=True)
class Kinds:
    """The distinct combinations of keys in some rows, with a cell for each."""

    keys: pl.DataFrame
    cells: Cells  # in a fallback group, these have the generic model's keys twice

    @staticmethod
    def of(rows: pl.DataFrame, rules: Rules) -> "Kinds":
        shape = rules.shape
        plans = (shape.sections.get(part) for part in ("main", *shape.further_roles, "score"))
        names = {key for plan in plans if plan for key in plan.keys} - {"weight_bin"}
        names |= {"cluster"} & shape.columns.keys()
        distinct = rows.lazy().select(map(key_column, (*shape.group_roles, *names))).unique()
        keys = distinct.collect(engine="streaming")
        attributes = [coded_key(keys, role, shape) for role in shape.group_roles]
        _, (of_spelled, of_kind) = number_groups([rules.spelled, attributes])
        coded = {name: coded_key(keys, name, shape) for name in names}
        cells = Cells(of_spelled.argsort()[of_kind], coded, np.ones(keys.height, np.int64), {})
        fallback = rules.groups.spelled_fallback[cells.group]
        return Kinds(keys, with_generic_keys(cells, fallback, shape) if fallback.any() else cells)

    def onto(self, rows: pl.DataFrame, facts: Mapping[str, NDArray[np.generic]]) -> pl.LazyFrame:
        """The rows, with a column for each array that has an entry for each kind."""
        described = self.keys.hstack(pl.DataFrame(facts)).lazy()
        return rows.lazy().join(described, on=self.keys.columns, nulls_equal=True)
