"""Read the columns of clusters and strata. A tally keeps only hashes of their values."""

import hashlib

import orjson
import polars as pl

from bop_audit.arrays import distinct
from bop_audit.tables.counting.ids import ids_of, require_ids
from bop_audit.tables.faults import too_many_clusters
from bop_audit.tables.values import coded, standard_boolean, standard_moment
from bop_audit.tally.shape import MAX_CLUSTERS, Shape


def hashed_clusters(frame: pl.DataFrame, shape: Shape) -> dict[str, pl.Series]:
    """A cluster's hash covers its stratum, since surveys number clusters anew in each."""
    roles = [role for role in ("stratum", "cluster") if role in shape.columns]
    keys = []
    hashed: dict[str, pl.Series] = {}
    for role in roles:
        column = shape.columns[role]
        ids = ids_of(frame[role], column)
        require_ids(ids, frame["row"], column, role)
        if ids.n_unique() > MAX_CLUSTERS:
            raise too_many_clusters(column)
        # Parts of one table may come in several formats, which spell times and booleans their way.
        keys.append(
            coded(ids, column).mapped(lambda id_: id_ and standard_moment(standard_boolean(id_)))
        )
        numbers, examples = distinct([key.codes for key in keys])
        if len(examples) > MAX_CLUSTERS:
            raise too_many_clusters(column)
        names = ([key.values[key.codes[at]] for key in keys] for at in examples.tolist())
        hashes = [hashlib.sha256(orjson.dumps(name)).hexdigest()[:16] for name in names]
        hashed[role] = pl.Series(hashes, dtype=pl.Enum(hashes)).gather(numbers)
    return hashed
