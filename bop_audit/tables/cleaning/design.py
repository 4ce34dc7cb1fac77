"""Number a table's clusters and strata. Rows that are dropped or excluded were sampled too."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from bop_audit.arrays import Counts, distinct
from bop_audit.schemas.spec import Spec
from bop_audit.tables.faults import FaultInTally, quote, too_many_clusters
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.comparison import Design
from bop_audit.tally.raw import Tally
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import MAX_CLUSTERS, Shape, by_cluster


@dataclass(frozen=True)
class Sample:
    design: Design | None
    clusters: dict[str | None, int]  # the number of each key
    notices: tuple[Notice, ...] = ()

    def cluster_of(self, cells: Cells) -> Counts:
        key = cells.keys["cluster"]
        numbers = [self.clusters.get(value, 0) for value in key.values]
        return np.array(numbers, dtype=np.int64)[key.codes]


def resolve_design(tally: Tally, spec: Spec) -> Sample:
    shape = tally.shape
    if shape.cluster is None:
        people = round(tally.sections["main"].people.sum())
        return Sample(None if shape.weight is None else Design(people), {})
    keys = tally.sections[by_cluster("main")].keys
    role = "cluster" if shape.stratum is None else "stratum"
    merged = {each: merged_spellings(tally, each, spec) for each in (role, "cluster")}
    clusters, strata = (keys[each].mapped(merged[each].get) for each in ("cluster", role))
    numbers, examples = distinct([clusters.codes])
    if len(examples) > MAX_CLUSTERS:
        raise too_many_clusters(shape.cluster)
    of_cluster = distinct([strata.codes[examples] * (role == "stratum")]).numbers
    if (alone := np.bincount(of_cluster)[of_cluster] == 1).any():
        raise _lone_clusters(
            shape, role, keys[role].take(alone[numbers]).present(), int(alone.sum())
        )
    number = np.zeros(len(keys["cluster"].values), dtype=np.int64)
    number[keys["cluster"].codes] = numbers
    return Sample(
        Design(len(examples), of_cluster),
        dict(zip(keys["cluster"].values, number.tolist(), strict=True)),
        tuple(notice for each in merged for notice in _merging(shape.columns[each], merged[each])),
    )


def merged_spellings(tally: Tally, role: str, spec: Spec) -> dict[str | None, str]:
    """For each key of a cluster or a stratum, one that stands for all of its spellings.

    The rules are those for groups. A file from 0.2.0 has only the first of a key's three words.
    """
    keys = [key or "" for key in tally.sections[by_cluster("main")].keys[role].values]
    in_full = {key.partition(" ")[0]: key for key in sorted(keys)}
    alike = defaultdict(list)
    for key in in_full.values():
        lowered = key.split(" ")[1:2]
        alike[lowered[0] if lowered and spec.spellings != "exact" else key].append(key)
    for same in alike.values():
        if len(same) > 1 and spec.spellings == "auto" and not all(k.endswith("word") for k in same):
            raise FaultInTally(
                "ambiguous_spellings",
                f"In the column {quote(tally.shape.columns[role])}, some values differ only in "
                f"case. Set `spellings` to `merge` if they are one {role}, or to `exact` if not.",
                tally.shape.columns[role],
                role,
                same,
            )
    first = {key: same[0] for same in alike.values() for key in same}
    return {key: first[in_full[key.partition(" ")[0]]] for key in keys}


def _merging(column: str, merged: dict[str | None, str]) -> list[Notice]:
    spellings = len({(key or "").partition(" ")[0] for key in merged})
    count = len(set(merged.values()))
    detail = (
        f"In the column {quote(column)}, spellings that differ only in case were merged: "
        f"{spellings:,} became {count:,}. Set `spellings` to `exact` to keep them apart."
    )
    return [Notice("merged_spellings", detail)] if count < spellings else []


def _lone_clusters(shape: Shape, role: str, values: list[str | None], count: int) -> FaultInTally:
    column = shape.columns[role]
    detail = (
        f"The column {quote(column)} has only one cluster, so nothing shows how clusters differ. "
        "Add rows from others, or remove `columns.cluster` for a result about this one alone."
    )
    if role == "stratum":
        detail = (
            f"In the column {quote(column)}, {count:,} of the strata "
            f"{'has' if count == 1 else 'have'} only one cluster, so nothing shows how "
            "clusters differ there. Merge each with a similar stratum, or remove `columns.stratum`."
        )
    return FaultInTally("lone_cluster", detail, column, role, values)
