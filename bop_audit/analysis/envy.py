"""The `envy` section: the audit's test again, on pairs of a true and a reported group."""

from dataclasses import fields
from typing import Any

import numpy as np

from bop_audit.analysis import gains
from bop_audit.analysis.figures import figure, named
from bop_audit.analysis.groups import assessed_columns, transposed
from bop_audit.schemas.result_benefit import Envy, EnvyPair
from bop_audit.schemas.spec import Spec
from bop_audit.stats.arrays import Flags
from bop_audit.tally.cleaned import CleanTally

PAIRS_SHOWN = 100


def envy_section(tally: CleanTally, spec: Spec, level: float) -> Envy | None:
    if spec.envy is None or not tally.misreports:
        return None
    places = {group: place for place, group in enumerate(tally.groups)}
    reported = np.array([places.get(column.reported, -1) for column in tally.misreports])
    # [group, column]: reporting one's own group is no misreport.
    is_pair = np.arange(len(tally.groups))[:, None] != reported
    columns = [gains.observe(column.comparison, spec.metric) for column in tally.misreports]
    (pairs,) = gains.assess_together([(_pairs(columns, is_pair), -spec.envy.tolerance)], level)
    uncovered = len(tally.groups) - len(set(reported.tolist()) - {-1})
    untested = uncovered * max(len(tally.groups) - 1, 0)

    gain = pairs.observed.gain
    shown = np.sort(np.lexsort((gain, ~pairs.violated))[:PAIRS_SHOWN])
    shown = shown[np.argsort(gain[shown], kind="stable")]
    true_group, column = (axis[shown].tolist() for axis in np.nonzero(is_pair))
    records = assessed_columns(pairs, shown) | {
        "group": [named(tally, spec, group) for group in true_group],
        "reported_as": [
            dict(zip(spec.attributes, tally.misreports[i].reported, strict=True)) for i in column
        ],
    }
    estimate, lower, upper = map(figure, pairs.smallest())
    return Envy(
        verdict="inconclusive" if untested and pairs.verdict == "certified" else pairs.verdict,
        tolerance=spec.envy.tolerance,
        estimate=estimate,
        lower=lower,
        upper=upper,
        pairs_tested=len(gain),
        pairs_untested=untested,
        findings=pairs.finding_counts(),
        pairs=[EnvyPair(**record) for record in transposed(records)],
    )


def _pairs(columns: list[gains.Observed], is_pair: Flags) -> gains.Observed:
    """One entry for each pair, by true group and then by column."""
    joined: dict[str, Any] = {}
    for field in fields(gains.Observed):
        values = [getattr(column, field.name) for column in columns]
        if isinstance(values[0], np.ndarray):
            joined[field.name] = np.column_stack(values)[is_pair]
        elif isinstance(values[0], tuple):
            parts = zip(*values, strict=True)
            joined[field.name] = tuple(np.column_stack(part)[is_pair] for part in parts)
        else:
            joined[field.name] = values[0]
    return gains.Observed(**joined)
