"""Take small groups out of an audit before any template sees it.

What is not known to be safe is withheld: a group that was not seen to be large, and the text of
a warning whose code is not listed here.
"""

from bop_audit.report.hiding_decisions import safe_attributes, safe_decision, safe_slices
from bop_audit.report.selection import Selection
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.result import AuditWarning, DataSummary, Result
from bop_audit.schemas.result_base import VERDICTS
from bop_audit.schemas.result_benefit import (
    Benefit,
    Bounded,
    Envy,
    FindingCounts,
    GuardResult,
    SmallestGain,
)
from bop_audit.schemas.result_calibration import Calibration
from bop_audit.schemas.result_groups import Merits
from bop_audit.schemas.result_limits import Limits

_NO_GROUP_IN_THEM = frozenset(
    {
        "attributes_may_stand_in",
        "bootstrap_skipped",
        "intervals_omitted",
        "people_in_several_groups",
        "people_in_several_slices",
        "slice_pairs_dropped",
        "count_named_like_a_weight",
        "entropy_undefined",
        "envy_no_pairs",
        "envy_pairs_untested",
        "first_sheet_only",
        "identical_models",
        "label_never_predicted",
        "large_tolerated_loss",
        "merged_classes",
        "more_than_two_classes",
        "net_benefit_probably_meant",
        "no_positive_label",
        "no_predicted_classes",
        "one_class_predicted",
        "one_model",
        "prediction_never_a_label",
        "read_as_probabilities",
        "score_scale",
        "scores_unchecked",
        "subjects_checked_in_parts",
        "weight_blocks_certificate",
        "tradeoff_no_holdout",
        "tradeoff_rules_left_out",
        "tradeoff_unavailable",
        "unobserved_groups",
        "unused_count_column",
    }
)
_WITHOUT_DETAILS = {
    "approximate_bounds": "The bounds are not guaranteed, and can mislead if losses are skewed.",
    "crowded_scores": "Many scores lie close together, so bounds were widened for rounding.",
    "reach_blocks_certificate": "Only the allowance for one unseen large loss blocks a pass.",
    "dropped_from_section": "Some rows were left out of the trade-off, or of a further comparison.",
    "dropped_zero_weights": "Rows with a weight of 0 were dropped.",
    "unmatched_fallback": "Some entry of `fallback_groups` matches no row.",
    "dropped_missing_labels": "People with no label were dropped.",
    "dropped_missing_predictions": "People with no prediction were dropped. A model that skips "
    "hard cases looks better than it is.",
    "empty_groups": "Some group has no row that the metric uses, and blocks a certificate.",
    "groups_without_bounds": "Some group has no bounds, and blocks a certificate.",
    "groups_left_out": "Lower bounds are wider, since some groups were left out.",
    "labels_differ": "Some labels differ between the table and a part with predictions.",
    "merged_spellings": "Some spellings of a group value were merged.",
    "missing_subjects": "Some rows have no id, and could not be checked for repeats.",
    "null_group": "Some people have no value for an attribute, and form groups of their own.",
    "testing_ruled_out": "On the hardest data, no test is reliable with this few people in this "
    "many groups. The verdict stands.",
    "tiny_groups": "Most groups are very small. Coarser groups would tell more.",
    "tradeoff_accepts_nearly_everyone": "At some caps the trade-off accepts nearly everyone.",
    "tradeoff_rejects_nearly_everyone": "At some caps the trade-off rejects nearly everyone.",
    "unguarded_rate_harmed": "The personalized model is shown to raise some group's false "
    "positive or false negative rate. The verdict does not cover this rate.",
    "unmatched_envy_group": "An envy column stands for a group that no row has.",
    "unmatched_predictions": "Some predictions have an id that the table of labels lacks.",
    "unmatched_exclusion": "Some entry of `exclude_groups` matches no row.",
}
# A doubt's own words may quote one person's score.
_DOUBT = "The columns may not mean what the audit took them for. The full report has the details."
_MERITS = tuple(Merits.model_fields)
_NO_HEADLINE = dict.fromkeys(("estimate", "lower", "upper"))


def without_small_groups(audit: Audit, result: Result, selection: Selection) -> Audit:
    pooled = not selection.totals_withheld
    safe = Result(
        verdict=result.verdict,
        guaranteed=result.guaranteed,
        summary="",  # it names groups; the report words its own
        doubts=[doubt.model_copy(update={"detail": _DOUBT}) for doubt in result.doubts],
        decision=result.decision and safe_decision(result.decision, selection),
        slices=result.slices and safe_slices(result.slices, selection),
        slices_reason=result.slices_reason,
        attributes=result.attributes
        and safe_attributes(result.attributes, result.slices, selection),
        data=_data(result.data, selection),
        bop=result.bop and _benefit(result.bop, selection),
        guards=[_guard(guard, selection) for guard in result.guards],
        groups=[],
        limits=result.limits if pooled else _limits(result.limits, selection),
        entropy=result.entropy if pooled else None,
        # A gap is two groups' rates, and a small group is the likeliest to be one of them.
        parity=None if selection.hidden.groups else result.parity,
        envy=result.envy and _envy(result.envy, selection),
        tradeoff=result.tradeoff if pooled else None,
        calibration=_calibration(result.calibration, selection) if pooled else None,
        warnings=list(dict.fromkeys(map(_warning, result.warnings))),
        method_version=result.method_version,
    )
    # The result does not give these groups' sizes, and free text may name anyone.
    spec = audit.spec.model_copy(
        update={"expected_groups": [], "exclude_groups": [], "fallback_groups": []}
        | {"envy": None, "metadata": {}}
    )
    reviews = {
        name: [review.model_copy(update={"reason": None}) for review in getattr(audit, name)]
        for name in ("reviews", "rejections")
    }
    return audit.model_copy(update={"result": safe, "spec": spec, "metadata": {}, **reviews})


def _data(data: DataSummary, selection: Selection) -> DataSummary:
    # With the digest, hidden counts could be found by trying each until the hash fits.
    changes: dict[str, object] = {"digest": ""}
    if selection.totals_withheld:
        changes |= {"rows": selection.large.rows, "lines": None, "effective_rows": None}
    return data.model_copy(update=changes)


def _benefit(bop: Benefit, selection: Selection) -> Benefit:
    changes: dict[str, object] = {"blocking_groups": [], "least_certain_group": None}
    changes |= _without_reach(bop)
    changes["findings"] = FindingCounts(
        **{name: selection.large.findings[name] for name in VERDICTS}
    )
    if selection.hidden.groups:
        # Each of these is some one group's own figure.
        tests = {
            name: test.model_copy(update={"p_value": None})
            for name, test in bop.tests
            if hasattr(test, "p_value")
        }
        changes |= {
            **_NO_HEADLINE,
            "worst_group": None,
            "tests": bop.tests.model_copy(update=tests),
        }
    if selection.totals_withheld:
        changes |= dict.fromkeys(("overall_gain", "generic_risk", "personalized_risk", *_MERITS))
        changes |= {"rows": selection.large.rows, "effective_rows": None}
    return bop.model_copy(update=changes)


def _guard(guard: GuardResult, selection: Selection) -> GuardResult:
    lines = [
        line
        for line in guard.blocking_groups
        if selection.may_name(line.group) and line.rows >= selection.min_group_size
    ]
    gone = dict.fromkeys(("overall_gain", "worst_group", "least_certain_group", *_MERITS))
    gone |= _without_reach(guard)
    return guard.model_copy(update={**_NO_HEADLINE, **gone, "blocking_groups": lines})


def _envy(envy: Envy, selection: Selection) -> Envy:
    pairs = [
        pair
        for pair in envy.pairs
        if selection.may_name(pair.group) and selection.may_name(pair.reported_as)
        if pair.rows >= selection.min_group_size
    ]
    return envy.model_copy(update={**_NO_HEADLINE, **_without_reach(envy), "pairs": pairs})


def _without_reach(section: Bounded) -> dict[str, None]:
    """An estimated reach shows one person's gain, and the others rest on one group."""
    gone = ["reach"] * (not section.guaranteed)
    if isinstance(section, SmallestGain):
        gone += ["break_even_difference", "covered_cluster_share"]
    return dict.fromkeys(gone)


def _calibration(calibration: Calibration | None, selection: Selection) -> Calibration | None:
    """Everyone's curves alone, since a part of a group's curve rests on a tenth of its people."""
    if calibration is None:
        return None
    everyone = calibration.curves[0]
    models = [
        model.model_copy(
            update={
                "reliability": [p for p in model.reliability if p.rows >= selection.min_group_size]
            }
        )
        for model in everyone.models
    ]
    return calibration.model_copy(
        update={"curves": [everyone.model_copy(update={"models": models})]}
    )


def _limits(limits: Limits | None, selection: Selection) -> Limits | None:
    """Without the figures from which the number of rows could be worked out."""
    if limits is None or not selection.large.rows:
        return None
    telling = ("error_floor", "mse_floor", "mse_ceiling", "max_groups", "max_attributes")
    changes = {
        **dict.fromkeys((*telling, "min_epsilon", "error_floor_for_sizes")),
        "rows": selection.large.rows,
        "summary": "",
    }
    parts = {
        name: part.model_copy(update={k: v for k, v in changes.items() if hasattr(part, k)})
        for name, part in (("testing", limits.testing), ("estimation", limits.estimation))
    }
    return limits.model_copy(update=parts)


def _warning(warning: AuditWarning) -> AuditWarning:
    if warning.code in _NO_GROUP_IN_THEM:
        return warning
    gist = _WITHOUT_DETAILS.get(warning.code, "This warning may speak of a small group.")
    return AuditWarning(code=warning.code, detail=f"{gist} The full report has the details.")
