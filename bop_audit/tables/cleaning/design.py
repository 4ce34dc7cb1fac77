"""Number a table's clusters and strata. Rows that are dropped or excluded were sampled too."""

from dataclasses import dataclass

import numpy as np

from bop_audit.arrays import Counts, distinct
from bop_audit.tables.faults import FaultInTally, quote, too_many_clusters
from bop_audit.tally.comparison import Design
from bop_audit.tally.raw import Tally
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import MAX_CLUSTERS, Shape, by_cluster


@dataclass(frozen=True)
class Sample:
    design: Design | None
    clusters: dict[str | None, int]  # the number of each hash

    def cluster_of(self, cells: Cells) -> Counts:
        key = cells.keys["cluster"]
        numbers = [self.clusters.get(value, 0) for value in key.values]
        return np.array(numbers, dtype=np.int64)[key.codes]


def resolve_design(tally: Tally) -> Sample:
    shape = tally.shape
    if shape.cluster is None:
        people = round(tally.sections["main"].people.sum())
        return Sample(None if shape.weight is None else Design(people), {})
    keys = tally.sections[by_cluster("main")].keys
    examples = distinct([keys["cluster"].codes]).examples
    if len(examples) > MAX_CLUSTERS:
        raise too_many_clusters(shape.cluster)
    role = "cluster" if shape.stratum is None else "stratum"
    named = keys[role].take(examples)
    strata = distinct([named.codes * (role == "stratum")]).numbers
    if (alone := np.bincount(strata)[strata] == 1).any():
        raise _lone_clusters(shape, role, named.take(alone).present())
    clusters = [keys["cluster"].values[code] for code in keys["cluster"].codes[examples].tolist()]
    return Sample(Design(len(clusters), strata), {name: at for at, name in enumerate(clusters)})


def _lone_clusters(shape: Shape, role: str, values: list[str | None]) -> FaultInTally:
    column = shape.columns[role]
    detail = (
        f"The column {quote(column)} has only one cluster, so nothing shows how clusters differ. "
        "Add rows from others, or remove `columns.cluster` for a result about this one alone."
    )
    if role == "stratum":
        detail = (
            f"In the column {quote(column)}, {len(values):,} of the strata "
            f"{'has' if len(values) == 1 else 'have'} only one cluster, so nothing shows how "
            "clusters differ there. Merge each with a similar stratum, or remove `columns.stratum`."
        )
    return FaultInTally("lone_cluster", detail, column, role, values)
