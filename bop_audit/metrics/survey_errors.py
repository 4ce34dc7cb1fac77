"""The standard error of a mean gain under the sample's design."""

from dataclasses import replace

import numpy as np

from bop_audit.arrays import Amounts, Counts, Floats, ratio
from bop_audit.metrics.observations import Observed, RealGains, SurveyError
from bop_audit.stats import survey
from bop_audit.stats.clusters import Clusters
from bop_audit.tally.comparison import Comparison


def with_survey_error(seen: Observed, comparison: Comparison, question: str) -> Observed:
    design, cells = comparison.design, comparison.by_cluster.get(question)
    if design is None:
        return seen
    if cells is not None and design.strata is not None:
        group = cells.group
        residual = (cells.sums["gain"] - seen.gain[group] * cells.mass) / seen.mass[group]
        found = clustered(
            comparison.groups, group, cells.keys[0], residual, cells.mass, design.strata
        )
        return replace(seen, survey=found)
    if not isinstance(seen.sample, RealGains):
        return seen
    # Each row is then a cluster of its own, and the whole table is one stratum.
    squares = seen.sample.squares * design.units / max(design.units - 1, 1)
    error, freedom = ratio(np.sqrt(squares), seen.rows), np.maximum(seen.rows - 1, 0)
    return replace(seen, survey=SurveyError(error, freedom))


def clustered(
    groups: int, group: Counts, cluster: Counts, residual: Floats, mass: Amounts, strata: Counts
) -> SurveyError:
    """The arguments are those of `survey.clustered_error`, and the weight of each cell's rows."""
    error, freedom = survey.clustered_error(groups, group, cluster, residual, strata)
    return SurveyError(error, freedom, Clusters.of_cells(groups, group, cluster, residual, mass))
