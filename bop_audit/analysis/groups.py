"""Groups as plain records, made on demand: an audit may have half a million."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bop_audit.analysis.calibration import total_records
from bop_audit.analysis.figures import figures
from bop_audit.analysis.gains import Assessment
from bop_audit.analysis.row_methods import OBSTACLES
from bop_audit.arrays import Flags, Floats, Indices
from bop_audit.metrics.observations import Disagreements, Observed
from bop_audit.schemas.result_base import ModelRole
from bop_audit.schemas.result_groups import GroupGain
from bop_audit.schemas.spec import Spec
from bop_audit.stats.entropy import Decomposition
from bop_audit.stats.parity import RATES
from bop_audit.tally.cleaned import CleanTally

Record = dict[str, Any]
_FIELDS = tuple(GroupGain.model_fields)
_REASONS = {code: f"No bounds, because {text}." for code, text in OBSTACLES.items()}


@dataclass(frozen=True)
class GroupTable:
    """Every figure by group, in the tally's order."""

    tally: CleanTally
    spec: Spec
    observed: Observed | None
    assessment: Assessment | None
    entropy: dict[ModelRole, Decomposition]
    rates: dict[ModelRole, Floats]
    calibration: dict[ModelRole, Floats]
    released: Flags | None  # the groups that may get the personalized model

    def order(self) -> Indices:
        """Lowest gain first, then groups without rows; ties stay in the order of their values."""
        if self.assessment is not None:
            return np.argsort(self.assessment.observed.gain, kind="stable")
        rows = self.tally.rows if self.observed is None else self.observed.rows
        return np.argsort(rows == 0, kind="stable")

    def records(self, at: Indices) -> list[Record]:
        records = gain_records(self.tally, self.spec, self.observed, self.assessment, at)
        for record in records:
            record["entropy"] = [] if self.entropy else None
            record["rates"] = [] if self.rates else None
            record["rollout"] = None
        if self.released is not None:
            for record, is_released in zip(records, self.released[at].tolist(), strict=True):
                record["rollout"] = "personalized" if is_released else "generic"
        by_model = [total_records(model, each[:, at]) for model, each in self.calibration.items()]
        for record, *entries in zip(records, *by_model, strict=True):
            record["calibration"] = entries or None
        for model, parts in self.entropy.items():
            _add_entropy(records, model, self.spec.entropy.alphas, parts, at)
        for model, rates in self.rates.items():
            _add_rates(records, model, rates[:, :, at])
        return records


def gain_records(
    tally: CleanTally, spec: Spec, seen: Observed | None, assessment: Assessment | None, at: Indices
) -> list[Record]:
    """Records with the members of `GroupGain`."""
    attributes = spec.attributes
    columns: dict[str, list[Any]] = dict.fromkeys(_FIELDS, [None] * len(at))
    columns["group"] = [dict(zip(attributes, tally.groups[i], strict=True)) for i in at.tolist()]
    columns["rows"] = (tally.rows if seen is None else seen.rows)[at].tolist()
    columns["rows_dropped"] = tally.rows_dropped[at].tolist()
    if seen is not None:
        columns["personalized_risk"] = figures(seen.risk[at])
        if seen.effective_rows is not None:
            columns["effective_rows"] = seen.effective_rows[at].tolist()
        compared = assessment is not None
        columns |= {
            name: figures(values[at])
            for name, values in seen.extra.items()
            if compared or not name.startswith("generic")
        }
    if assessment is not None:
        columns |= assessed_columns(assessment, at)
        columns["generic_risk"] = figures(assessment.observed.baseline_risk[at])
        if assessment.standard_error is not None:
            columns["standard_error"] = figures(assessment.standard_error[at])
        if (survey := assessment.observed.survey) is not None:
            columns["degrees_of_freedom"] = survey.degrees_of_freedom[at].tolist()
        columns["benefit_confirmed"] = assessment.confirmed[at].tolist()
        columns["rows_needed"] = [
            rows and int(rows) for rows in figures(assessment.rows_needed[at])
        ]
        columns["reason"] = [_REASONS.get(code) for code in assessment.obstacle[at].tolist()]
    return transposed(columns)


def assessed_columns(assessment: Assessment, at: Indices) -> dict[str, list[Any]]:
    seen = assessment.observed
    helped, hurt = (
        [seen.sample.helped[at].tolist(), seen.sample.hurt[at].tolist()]
        if isinstance(seen.sample, Disagreements)
        else [[None] * len(at)] * 2
    )
    return {
        "rows": seen.rows[at].tolist(),
        "helped": helped,
        "hurt": hurt,
        "gain": figures(seen.gain[at]),
        "lower": figures(assessment.lower[at]),
        "upper": figures(assessment.upper[at]),
        "p_value": figures(assessment.p_value[at]),
        "finding": assessment.findings(at),
    }


def transposed(columns: dict[str, list[Any]]) -> list[Record]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _add_entropy(
    records: list[Record], model: ModelRole, alphas: list[float], parts: Decomposition, at: Indices
) -> None:
    means = figures(parts.group_means[at])
    by_alpha = figures(parts.group_weights[:, at]), figures(parts.group_totals[:, at])
    for alpha, weights, totals in zip(alphas, *by_alpha, strict=True):
        for record, mean, weight, total in zip(records, means, weights, totals, strict=True):
            record["entropy"].append(
                {
                    "model": model,
                    "alpha": alpha,
                    "mean_benefit": mean,
                    "weight": weight,
                    "total": total,
                }
            )


def _add_rates(records: list[Record], model: ModelRole, rates: Floats) -> None:
    columns: dict[str, list[Any]] = {"model": [model] * len(records)}
    for name, *values in zip(RATES, *figures(rates), strict=True):
        columns[name] = [
            None
            if estimate is None
            else {"estimate": estimate, "lower": lower, "upper": upper, "rows": int(rows)}
            for estimate, lower, upper, rows in zip(*values, strict=True)
        ]
    for record, entry in zip(records, transposed(columns), strict=True):
        record["rates"].append(entry)
