"""A hash of the cleaned counts. It leaves out sums of floats, which depend on row order."""

import hashlib
from collections.abc import Sequence

import orjson

from bop_audit.arrays import Codes, Counts, Flags, count_by, distinct
from bop_audit.tables.cleaning.groups import Groups
from bop_audit.tables.cleaning.resolved import Resolved
from bop_audit.tally.cleaned import ScoreCounts


def digest_of(
    resolved: Resolved, groups: Groups, rows_dropped: Counts, scores: ScoreCounts | None
) -> str:
    names = [groups.names, resolved.classes.names, [*groups.reported.values()]]
    digest = hashlib.sha256(orjson.dumps(names))

    def feed(columns: Sequence[Codes | Flags]) -> None:
        for column in columns:
            digest.update(len(column).to_bytes(8, "little"))
            digest.update(column.astype("<i8").tobytes())

    feed([rows_dropped])
    for name in ["main", *groups.reported]:
        cells = resolved.sections[name]
        columns = [cells.group]
        if resolved.classes.names:
            columns.append(resolved.labels(cells))
        roles = resolved.shape.audited_roles if name == "main" else [name, "personalized"]
        for thresholds in resolved.thresholds_of(roles[0]) if roles else ():
            columns += [resolved.predicted(cells, role, thresholds) for role in roles]
        cell, at = distinct(columns)
        feed([*(column[at] for column in columns), count_by(cell, cells.count, len(at))])
    if scores:
        feed([scores.group, scores.fit, scores.positive, scores.step, scores.count])
    return digest.hexdigest()
