"""The `bop`, `guards` and `limits` sections."""

from typing import Any

import numpy as np

from bop_audit.analysis import calculators
from bop_audit.analysis.figures import figure, named
from bop_audit.analysis.gains import Assessment, assess, count_findings
from bop_audit.analysis.groups import gain_records
from bop_audit.analysis.methods import AucDirichlet, Dirichlet, Method, methods_for
from bop_audit.metrics.observations import Disagreements, Observed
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
from bop_audit.tally.cleaned import CleanTally

BLOCKING_SHOWN = 20
AUDIT_MSE = 0.0025


def benefit_section(
    tally: CleanTally, spec: Spec, assessment: Assessment, blocking: list[GroupResult]
) -> Benefit:
    seen = assessment.observed
    return Benefit(
        **_smallest_gain(tally, spec, assessment),
        rows=int(seen.rows.sum()),
        generic_risk=figure(seen.overall("baseline_risk")),
        personalized_risk=figure(seen.overall("risk")),
        confirmed_count=int(assessment.confirmed.sum()),
        blocking_groups=blocking,
        tests=_decisions(spec, assessment),
    )


def guard_section(tally: CleanTally, spec: Spec, assessment: Assessment) -> GuardResult:
    shown = assessment.blocking[:BLOCKING_SHOWN]
    return GuardResult.model_validate(
        {
            **_smallest_gain(tally, spec, assessment),
            "metric": assessment.metric.name,
            "blocking_groups": gain_records(tally, spec, assessment.observed, assessment, shown),
        }
    )


def limits_section(spec: Spec, seen: Observed) -> Limits | None:
    rows, groups = int(seen.rows.sum()), int(np.count_nonzero(seen.rows))
    if not spec.condition.metric.is_rate or not rows:
        return None
    allowance = sample_limits.allowance_for_testing(spec.epsilon)
    sizes = [2**power for power in range(max(groups.bit_length() + 4, 11))]
    return Limits(
        testing=calculators.testing_limits(rows=rows, groups=groups, epsilon=spec.epsilon),
        estimation=calculators.estimation_limits(rows=rows, groups=groups, mse=AUDIT_MSE),
        curve=[
            CurvePoint(groups=size, min_rows=needed)
            for size in sizes
            if (needed := sample_limits.min_rows(size, allowance)) is not None
        ],
    )


def how_bounded(method: Method) -> dict[str, Any]:
    reach = method.reach if isinstance(method, Dirichlet | AucDirichlet) else None
    return {"method": method.name, "guaranteed": method.guaranteed, "reach": reach}


def _smallest_gain(tally: CleanTally, spec: Spec, assessment: Assessment) -> dict[str, Any]:
    seen = assessment.observed
    estimate, lower, upper = map(figure, assessment.smallest())
    worst = None if estimate is None else named(tally, spec, int(np.nanargmin(seen.gain)))
    return {
        "verdict": assessment.verdict,
        "required_gain": assessment.required,
        "estimate": estimate,
        "lower": lower,
        "upper": upper,
        "overall_gain": figure(seen.overall("gain")),
        **{name: figure(seen.overall(name)) for name in seen.extra},
        **how_bounded(assessment.method),
        "worst_group": worst,
        # NumPy's argmin stops at the first NaN, which is the first group without bounds.
        "least_certain_group": (
            named(tally, spec, int(assessment.lower.argmin())) if tally.groups else None
        ),
        "findings": count_findings(assessment.certified, assessment.violated),
        "blocking_count": len(assessment.blocking),
    }


def _decisions(spec: Spec, assessment: Assessment) -> Decisions:
    gains = assessment.observed.gain
    condition, level = assessment.condition, assessment.level
    others = methods_for(assessment.observed, condition)[1:]
    tests = {
        each.method.name: PairedTest(
            rejects_null=each.verdict == "certified",
            p_value=figure(each.p_value.max()) if len(gains) else None,
        )
        for each in [assessment, *(assess(condition, m, level=level, family=1) for m in others)]
    }
    resampled, reason = _bootstrap(spec, assessment)
    return Decisions(
        threshold=ThresholdTest(
            rejects_null=bool(len(gains) and gains.min() > spec.epsilon), epsilon=spec.epsilon
        ),
        mcnemar=tests.get("melded"),
        paired_t=tests.get("paired_t"),
        dirichlet=tests.get("dirichlet"),
        delong=tests.get("delong"),
        bootstrap=resampled,
        bootstrap_reason=reason,
    )


def _bootstrap(spec: Spec, assessment: Assessment) -> tuple[BootstrapTest | None, str | None]:
    seen, resamples = assessment.observed, spec.bootstrap.resamples
    groups = np.count_nonzero(seen.rows)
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
            seen.sample.helped,
            seen.sample.hurt,
            seen.rows,
            required=assessment.required,
            resamples=resamples,
            seed=spec.bootstrap.seed,
        )
    rejects = p_value <= assessment.level
    return BootstrapTest(rejects_null=rejects, p_value=p_value, resamples=resamples), None
