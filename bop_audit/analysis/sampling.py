"""Whom the figures stand for, where rows have weights, were averaged, or come in clusters."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bop_audit.analysis.wording import counted, listed, people
from bop_audit.schemas.result import DataSummary
from bop_audit.stats.survey import effective_rows
from bop_audit.tally.cleaned import CleanTally


def sample_fields(tally: CleanTally) -> dict[str, Any]:
    """The members of `data` that describe the sample."""
    sampling = tally.sampling
    fields: dict[str, Any] = {"stands_for": "rows" if sampling.lines is None else "people"}
    fields |= {"lines": sampling.lines, "clusters": sampling.clusters, "strata": sampling.strata}
    if sampling.weight is not None and sampling.weight_squares is not None:
        size = effective_rows(*np.sum([sampling.weight, sampling.weight_squares], axis=1))
        fields |= {"stands_for": "population", "effective_rows": float(size)}
    return fields


def not_independent(tally: CleanTally) -> str:
    """Why a test or an interval for independent, equal rows is null."""
    sampling = tally.sampling
    causes = {
        "have weights": sampling.weight is not None,
        "repeat people": sampling.lines is not None,
        "come in clusters": sampling.clusters is not None,
    }
    found = listed([cause for cause, holds in causes.items() if holds])
    return f"It needs rows that are independent and count alike, but these {found}."


def whom_it_stands_for(data: DataSummary, warnings: Iterable[str]) -> str | None:
    """A sentence without its full stop. None if every row is simply one person.

    `warnings` are the result's codes.
    """
    sample = people(data.rows)
    if "people_in_several_groups" in warnings:
        sample += " (some counted in several groups)"
    if data.lines is not None:
        sample += f" with {counted(data.lines, 'row')}"
    if data.clusters is not None:
        sample += f" in {counted(data.clusters, 'cluster')}"
        sample += f" and {data.strata:,} strata" if (data.strata or 0) > 1 else ""
    if data.effective_rows is not None:
        return (
            f"The figures stand for the weighted population, from {sample}, whose weights leave "
            f"an effective size of {round(data.effective_rows):,}"
        )
    if data.lines is not None:
        return f"The figures stand for the average person, from {sample}"
    if data.clusters is not None:
        return f"The figures stand for the rows, which are {sample}, and allow for the clustering"
    return None
