"""Groups' figures, taken on demand: an audit may have half a million."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bop_audit.analysis.calibration import totals_form
from bop_audit.analysis.gains import Assessment
from bop_audit.analysis.json_lines import Form, Where
from bop_audit.arrays import Flags, Floats, Indices, with_nulls
from bop_audit.explain.obstacles import CAUSES, reason
from bop_audit.metrics.observations import Arms, Disagreements, Observed
from bop_audit.metrics.obstacles import Obstacle
from bop_audit.schemas.result_base import ModelRole
from bop_audit.schemas.result_groups import GroupGain
from bop_audit.schemas.spec import Spec
from bop_audit.stats.entropy import Decomposition
from bop_audit.stats.parity import RATES
from bop_audit.tally.cleaned import CleanTally
from bop_audit.tally.shape import CENSORED, EVENT

_NO_UPPER = f"No upper bound, because {CAUSES[Obstacle.FEW_CLUSTERS]}."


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
    released: Flags  # the groups that may get the personalized model

    def order(self) -> Indices:
        """Lowest gain first, then groups without rows; ties stay in the order of their values."""
        if self.assessment is not None:
            return np.argsort(self.assessment.observed.gain, kind="stable")
        rows = self.tally.rows if self.observed is None else self.observed.rows
        return np.argsort(rows == 0, kind="stable")

    def form(self, at: Indices) -> Form:
        """The members of `GroupResult`, for the groups at these positions."""
        form = gain_form(self.tally, self.spec, self.observed, self.assessment, self.released, at)
        rollout = None
        if self.assessment is not None:
            rollout = [("generic", "personalized")[each] for each in self.released[at].tolist()]
        entropy = tuple(
            {
                "model": model,
                "alpha": alpha,
                "mean_benefit": parts.group_means[at],
                "weight": parts.group_weights[order, at],
                "total": parts.group_totals[order, at],
            }
            for model, parts in self.entropy.items()
            for order, alpha in enumerate(self.spec.entropy.alphas)
        )
        rates = tuple(_rates_form(model, each[:, :, at]) for model, each in self.rates.items())
        totals = tuple(totals_form(model, each[:, at]) for model, each in self.calibration.items())
        return {
            **form,
            "rollout": rollout,
            "entropy": entropy or None,
            "rates": rates or None,
            "calibration": totals or None,
        }


def gain_form(
    tally: CleanTally,
    spec: Spec,
    seen: Observed | None,
    assessment: Assessment | None,
    released: Flags,
    at: Indices,
) -> Form:
    """The members of `GroupGain`."""
    attributes = spec.attributes
    form: dict[str, Any] = dict.fromkeys(GroupGain.model_fields)
    form["group"] = [dict(zip(attributes, tally.groups[i], strict=True)) for i in at.tolist()]
    form["rows"] = (tally.rows if seen is None else seen.rows)[at]
    form["rows_dropped"] = tally.rows_dropped[at]
    if seen is not None:
        form["personalized_risk"] = seen.risk[at]
        if seen.effective_rows is not None:
            form["effective_rows"] = seen.effective_rows[at]
        if seen.follow_up:
            form["events"], form["censored"] = seen.follow_up.by_status[at][:, [EVENT, CENSORED]].T
        if isinstance(arms := seen.sample, Arms):
            form["arms"] = {
                role: {"rows": rows[at], "mean": means[at]}
                for role, rows, means in zip(spec.models, arms.rows, arms.means, strict=True)
            }
        form |= {
            name: values[at]
            for name, values in seen.extra.items()
            if assessment is not None or not name.startswith("generic")
        }
    if assessment is not None:
        form |= assessed_form(assessment, at)
        form["generic_risk"] = assessment.observed.baseline_risk[at]
        if assessment.standard_error is not None:
            form["standard_error"] = assessment.standard_error[at]
        if (survey := assessment.observed.survey) is not None:
            form["degrees_of_freedom"] = survey.degrees_of_freedom[at]
            form["effective_clusters"] = survey.clusters and survey.clusters.effective[at]
        form["benefit_confirmed"] = released[at]
        form["rows_needed"] = [
            rows and int(rows) for rows in with_nulls(assessment.rows_needed[at])
        ]
        form["reason"] = _reasons(assessment, at)
    return form


def _reasons(assessment: Assessment, at: Indices) -> list[str | None]:
    codes = assessment.obstacle[at].tolist()
    words = {code: reason(Obstacle(code), assessment.condition) for code in set(codes)}
    if (follow_up := assessment.observed.follow_up) and Obstacle.SHORT_FOLLOW_UP in words:
        words[Obstacle.SHORT_FOLLOW_UP] = (
            f"No bounds, because {CAUSES[Obstacle.SHORT_FOLLOW_UP]}. To get them, shorten "
            f"`horizon` to {follow_up.longest_horizon:g}."
        )
    lacks_upper = np.isnan(assessment.upper[at]).tolist()
    return [
        words[code] or (_NO_UPPER if lacks else None)
        for code, lacks in zip(codes, lacks_upper, strict=True)
    ]


def assessed_form(assessment: Assessment, at: Indices) -> Form:
    seen = assessment.observed
    counts = seen.sample if isinstance(seen.sample, Disagreements) else None
    return {
        "rows": seen.rows[at],
        "helped": counts and counts.helped[at],
        "hurt": counts and counts.hurt[at],
        "gain": seen.gain[at],
        "lower": assessment.lower[at],
        "upper": assessment.upper[at],
        "p_value": assessment.p_value[at],
        "finding": assessment.findings(at),
    }


def _rates_form(model: ModelRole, rates: Floats) -> Form:
    return {"model": model} | {
        name: Where(
            ~np.isnan(estimate),
            {"estimate": estimate, "lower": lower, "upper": upper, "rows": rows.astype(np.int64)},
        )
        for name, estimate, lower, upper, rows in zip(RATES, *rates, strict=True)
    }
