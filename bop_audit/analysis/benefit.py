"""The `bop`, `guards` and `limits` sections."""

from typing import Any

import numpy as np

from bop_audit.analysis import calculators
from bop_audit.analysis.break_even import break_even_difference
from bop_audit.analysis.gains import Assessment, count_findings, named, reassess
from bop_audit.analysis.groups import gain_form
from bop_audit.analysis.json_lines import records
from bop_audit.analysis.methods import methods_for
from bop_audit.analysis.row_methods import AucDirichlet, Dirichlet, Method
from bop_audit.analysis.survey_methods import for_independent_rows
from bop_audit.arrays import Flags, or_null
from bop_audit.explain.obstacles import not_independent
from bop_audit.metrics.observations import Disagreements
from bop_audit.schemas.result_benefit import (
    Benefit,
    BootstrapTest,
    Decisions,
    GuardResult,
    PairedTest,
    ThresholdTest,
)
from bop_audit.schemas.result_groups import GroupResult
from bop_audit.schemas.result_limits import CurvePoint, Limits
from bop_audit.schemas.spec import Spec
from bop_audit.stats import bootstrap, sample_limits
from bop_audit.stats.survey import effective_rows
from bop_audit.tally.cleaned import CleanTally

BLOCKING_SHOWN = 20
AUDIT_MSE = 0.0025


def benefit_section(
    tally: CleanTally,
    spec: Spec,
    assessment: Assessment,
    released: Flags,
    blocking: list[GroupResult],
) -> Benefit:
    seen = assessment.observed
    return Benefit(
        **_smallest_gain(tally, spec, assessment),
        rows=int(seen.rows.sum()),
        effective_rows=seen.weights and float(effective_rows(*np.sum(seen.weights, axis=1))),
        generic_risk=or_null(seen.overall("baseline_risk")),
        personalized_risk=or_null(seen.overall("risk")),
        confirmed_count=int(released.sum()),
        blocking_groups=blocking,
        tests=_decisions(tally, spec, assessment),
    )


def guard_section(
    tally: CleanTally, spec: Spec, assessment: Assessment, released: Flags
) -> GuardResult:
    shown = assessment.blocking[:BLOCKING_SHOWN]
    return GuardResult.model_validate(
        {
            **_smallest_gain(tally, spec, assessment),
            "metric": assessment.metric.name,
            "blocking_groups": records(
                gain_form(tally, spec, assessment.observed, assessment, released, shown)
            ),
        }
    )


def limits_section(spec: Spec, assessment: Assessment) -> Limits | None:
    seen = assessment.observed
    used = assessment.judged & (seen.rows > 0)
    if not spec.condition.metric.is_rate or not used.any():
        return None
    rows, groups, by_group = (
        int(seen.rows[used].sum()),
        int(used.sum()),
        seen.rows[used].astype(float),
    )
    if seen.weights is not None:
        weights = np.array(seen.weights)[:, used]
        rows, by_group = (
            round(float(effective_rows(*weights.sum(axis=1)))),
            effective_rows(*weights),
        )
    allowance = sample_limits.allowance_for_testing(spec.epsilon)
    sizes = [2**power for power in range(max(groups.bit_length() + 4, 11))]
    return Limits(
        testing=calculators.testing_limits(
            rows=rows, groups=groups, epsilon=spec.epsilon, sizes=by_group
        ),
        estimation=calculators.estimation_limits(rows=rows, groups=groups, mse=AUDIT_MSE),
        curve=[
            CurvePoint(groups=size, min_rows=needed)
            for size in sizes
            if (needed := sample_limits.min_rows(size, allowance)) is not None
        ],
    )


def how_bounded(method: Method) -> dict[str, Any]:
    inner = for_independent_rows(method)
    reach = inner.loss_bound if isinstance(inner, Dirichlet | AucDirichlet) else None
    if isinstance(inner, Dirichlet) and inner.lacking and not inner.loss_bound_is_known:
        reach = None  # too few rows to estimate it
    return {"method": method.name, "guaranteed": method.guaranteed, "reach": reach}


def _smallest_gain(tally: CleanTally, spec: Spec, assessment: Assessment) -> dict[str, Any]:
    seen = assessment.observed
    estimate, lower, upper = map(or_null, assessment.smallest())
    judged = assessment.judged
    gains = np.where(judged, seen.gain, np.nan)
    worst = None if estimate is None else named(tally, spec, int(np.nanargmin(gains)))
    return {
        "verdict": assessment.verdict,
        "required_gain": assessment.required,
        "estimate": estimate,
        "lower": lower,
        "upper": upper,
        "overall_gain": or_null(seen.overall("gain")),
        **{name: or_null(seen.overall(name)) for name in seen.extra},
        **how_bounded(assessment.method),
        "break_even_difference": break_even_difference(assessment),
        "covered_cluster_share": assessment.covered_cluster_share,
        "worst_group": worst,
        "least_certain_group": (
            named(tally, spec, assessment.least_certain) if tally.groups else None
        ),
        "findings": count_findings(assessment.certified[judged], assessment.violated),
        "blocking_count": len(assessment.blocking),
    }


def _decisions(tally: CleanTally, spec: Spec, assessment: Assessment) -> Decisions:
    judged = assessment.judged
    gains = assessment.observed.gain[judged]
    others = methods_for(assessment.observed, assessment.condition, assessment.judged_rows)[1:]
    correction = assessment.level / assessment.lower_levels[judged]
    tests = {
        each.method.name: PairedTest(
            rejects_null=each.verdict == "certified",
            p_value=or_null(np.minimum(each.p_value[judged] * correction, 1).max())
            if len(gains)
            else None,
        )
        for each in [assessment, *(reassess(assessment, method) for method in others)]
    }
    left_out = (
        not_independent(tally.sampling)
        if assessment.metric.is_rate and "melded" not in tests
        else None
    )
    resampled, reason = (None, left_out) if left_out else _bootstrap(spec, assessment)
    return Decisions(
        threshold=ThresholdTest(
            rejects_null=bool(len(gains) and gains.min() > spec.epsilon), epsilon=spec.epsilon
        ),
        mcnemar=tests.get("melded"),
        mcnemar_reason=left_out,
        survey_t=tests.get("survey_t"),
        clustered=tests.get("clustered"),
        paired_t=tests.get("paired_t"),
        dirichlet=tests.get("dirichlet"),
        delong=tests.get("delong"),
        bootstrap=resampled,
        bootstrap_reason=reason,
    )


def _bootstrap(spec: Spec, assessment: Assessment) -> tuple[BootstrapTest | None, str | None]:
    seen, resamples = assessment.observed, spec.bootstrap.resamples
    judged = assessment.judged
    groups = np.count_nonzero(seen.rows[judged])
    if not isinstance(seen.sample, Disagreements):
        return None, "The bootstrap test is only for `error`, `fpr` and `fnr`."
    if resamples == 0:
        return None, "The bootstrap is off, since `bootstrap.resamples` is 0."
    if 1 / (resamples + 1) > assessment.level:
        return None, (
            f"With {resamples:,} resamples the bootstrap test could never reject at this "
            f"confidence. Set `bootstrap.resamples` to {np.ceil(1 / assessment.level):.0f} or more."
        )
    if groups * resamples > bootstrap.MAX_DRAWS:
        return None, (
            f"The bootstrap test was skipped: {groups:,} groups × {resamples:,} resamples is over "
            f"{bootstrap.MAX_DRAWS:,} draws. The verdict does not use it."
        )
    p_value = 1.0
    if groups:
        p_value = bootstrap.p_value(
            seen.sample.helped[judged],
            seen.sample.hurt[judged],
            seen.rows[judged],
            required=assessment.required,
            resamples=resamples,
            seed=spec.bootstrap.seed,
        )
    rejects = p_value <= assessment.level
    return BootstrapTest(rejects_null=rejects, p_value=p_value, resamples=resamples), None
