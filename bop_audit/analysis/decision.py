"""The `decision` section: who may get the personalized model, and what it gains overall."""

import numpy as np

from bop_audit.analysis import gains
from bop_audit.analysis.gains import Assessment, named
from bop_audit.analysis.methods import methods_for
from bop_audit.arrays import Flags, Indices, or_null
from bop_audit.explain.diagnostics import Harm
from bop_audit.metrics.definition import Inputs
from bop_audit.schemas.result_decision import Action, BoundedGain, Decision, Shortfall
from bop_audit.schemas.spec import Spec
from bop_audit.stats import holm
from bop_audit.tally.cleaned import CleanTally

WORTHWHILE_SHARE = 0.01
GROUPS_NAMED = 10


def released_groups(tally: CleanTally, spec: Spec, assessments: list[Assessment]) -> Flags:
    if not assessments or (main := assessments[0]).doubted:
        return np.zeros(len(tally.groups), dtype=bool)
    if gains.joint_verdict(assessments) == "certified":
        return tally.judged
    weights, left_out = tally.mass * tally.judged, gains.left_out_mass(tally, spec)
    return holm.rejections(main.joint_p_value, weights, main.level, untested=left_out)


def decision_section(
    tally: CleanTally, spec: Spec, assessments: list[Assessment], released: Flags, harms: list[Harm]
) -> Decision:
    main, verdict = assessments[0], gains.joint_verdict(assessments)
    seen, condition = main.observed, main.condition
    assert tally.models is not None
    everyone = seen.pooled or condition.observe(tally.models.everyone)
    method = methods_for(everyone, condition, main.judged_rows)[0]
    overall = gains.assess(condition, method, level=main.level, family=1)
    worthwhile = spec.worthwhile_gain
    if worthwhile is None:
        worthwhile = WORTHWHILE_SHARE * abs(everyone.baseline_risk[0])
    negligible = bool(overall.upper[0] < worthwhile)

    action: Action = "collect_more"
    undecided: Indices = np.array([], dtype=np.intp)
    if main.doubted:
        action = "check_input"
    elif released.any() and released.all():
        action = "release"
    elif released.any():
        action = "release_in_part"
    elif verdict == "violated":
        action = "keep_generic"
    elif negligible:
        undecided = _may_gain(main, worthwhile)
        action = "collect_more" if len(undecided) else "keep_generic"
    # The AUC of a mixture of two models' scores does not follow from the groups' own.
    adds_up = condition.metric.inputs is not Inputs.RANKS and seen.rows.any()
    gained = (seen.mass * seen.gain)[released].sum()
    sampled = tally.mass + tally.mass_dropped
    # By the lower bound, since a tiny group's upper bound is high only for being wide.
    hopes = np.where((seen.gain > 0) & (action == "keep_generic"), main.lower, np.nan)
    return Decision(
        action=action,
        overall=bounded_gain(overall, 0),
        worthwhile_gain=or_null(worthwhile),
        negligible=negligible,
        groups_confirmed=int(released.sum()),
        share_confirmed=float(sampled[released].sum() / sampled.sum()) if released.any() else 0.0,
        rollout_gain=or_null(gained / seen.mass.sum()) if adds_up else None,
        unguarded_harm=any(harm.is_released for harm in harms),
        fallback_groups=int((~tally.judged).sum()),
        fallback_rows=int(tally.rows[~tally.judged].sum()),
        most_hopeful=None
        if np.isnan(hopes).all()
        else named(tally, spec, int(np.nanargmax(hopes))),
        undecided_count=len(undecided),
        undecided_groups=[named(tally, spec, at) for at in undecided[:GROUPS_NAMED].tolist()],
        shortfalls=[] if main.doubted else _shortfalls(tally, spec, assessments),
    )


def _may_gain(main: Assessment, worthwhile: float) -> Indices:
    """The groups for which a worthwhile gain is not ruled out, the highest gain first.

    One claim about all groups needs no correction, so each upper bound is at the full level.
    """
    at = np.flatnonzero(main.judged & ~(gains.reassess(main, main.method).upper < worthwhile))
    return at[np.argsort(-main.observed.gain[at], kind="stable")]


def bounded_gain(assessment: Assessment, at: int) -> BoundedGain:
    seen = assessment.observed
    found = seen.gain[at], assessment.lower[at], assessment.upper[at], seen.baseline_risk[at]
    gain, lower, upper, generic_risk = map(or_null, found)
    return BoundedGain(gain=gain, lower=lower, upper=upper, generic_risk=generic_risk)


def _shortfalls(tally: CleanTally, spec: Spec, assessments: list[Assessment]) -> list[Shortfall]:
    # Each condition counts its own rows, so their needs are compared as multiples of those.
    growth = np.max(
        [
            np.where(each.certified, 1, each.rows_needed / np.maximum(each.observed.rows, 1))
            for each in assessments
        ],
        axis=0,
    )
    rows, at = assessments[0].observed.rows, np.flatnonzero(growth > 1)
    return [
        Shortfall(
            group=named(tally, spec, group),
            rows=int(rows[group]),
            rows_needed=max(round(rows[group] * growth[group]), int(rows[group]) + 1),
        )
        for group in at[np.argsort(growth[at], kind="stable")[:GROUPS_NAMED]].tolist()
    ]
