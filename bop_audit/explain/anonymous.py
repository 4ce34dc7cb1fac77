"""Warnings and doubts in words that name no group and quote nobody's numbers.

What is not known to be safe is withheld, so a new warning says little here until it is listed.
"""

from bop_audit.explain.caveats import DOUBTS
from bop_audit.schemas.result import AuditWarning, Doubt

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
        "mostly_zero_labels",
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
    "capped_outcomes": "The answer is about outcomes that were capped at `value_range`.",
    "other_arms": "Rows of other arms were left out.",
    "short_follow_up": "In some group, nobody was followed to the horizon.",
    "approximate_bounds": "The bounds are not guaranteed, and can mislead if losses are skewed.",
    "crowded_scores": "Many scores lie close together, so bounds were widened for rounding.",
    "reach_blocks_certificate": "A known limit on one person's loss could give a certificate.",
    "dropped_from_section": "Some rows were left out of the trade-off, or of a further comparison.",
    "dropped_zero_weights": "Rows with a weight of 0 were dropped.",
    "unmatched_fallback": "Some entry of `fallback_groups` matches no row.",
    "dropped_missing_labels": "People with no label were dropped.",
    "dropped_missing_predictions": "People with no prediction were dropped. A model that skips "
    "hard cases looks better than it is.",
    "empty_groups": "Some group has no row that the metric uses, and prevents a certificate.",
    "groups_without_bounds": "Some group has no bounds, and prevents a certificate.",
    "groups_left_out": "Lower bounds are wider, since some groups were left out.",
    "labels_differ": "Some labels differ between the table and a part with predictions.",
    "merged_spellings": "Some spellings of a group value were merged.",
    "missing_subjects": "Some rows have no id, and could not be checked for repeats.",
    "null_group": "Some people have no value for an attribute, and form groups of their own.",
    "testing_ruled_out": "So few people in so many groups may hide a small gain.",
    "tiny_groups": "Most groups are very small. Coarser groups would tell more.",
    "tradeoff_accepts_nearly_everyone": "At some caps the trade-off accepts nearly everyone.",
    "tradeoff_rejects_nearly_everyone": "At some caps the trade-off rejects nearly everyone.",
    "unguarded_rate_harmed": "Some group gets more false alarms or more missed cases, which the "
    "verdict does not cover.",
    "unmatched_envy_group": "An envy column stands for a group that no row has.",
    "unmatched_predictions": "Some predictions have an id that the table of labels lacks.",
    "unmatched_exclusion": "Some entry of `exclude_groups` matches no row.",
}
_SEE_THE_REPORT = "The full report has the details."


def anonymous(notice: AuditWarning | Doubt) -> str:
    if isinstance(notice, Doubt):
        cause = DOUBTS.get(notice.code, "the columns may not mean what the spec says")
        return f"{cause.capitalize()}. {_SEE_THE_REPORT}"
    if notice.code in _NO_GROUP_IN_THEM:
        return notice.detail
    gist = _WITHOUT_DETAILS.get(notice.code, "This warning may speak of a small group.")
    return f"{gist} {_SEE_THE_REPORT}"
