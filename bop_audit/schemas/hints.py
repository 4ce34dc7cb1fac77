"""What somebody who wrote an unknown field probably meant."""

from collections.abc import Sequence
from difflib import get_close_matches

from bop_audit.schemas.members import Columns

_LIKENESS = 0.75  # `treshold` is 0.94 like `threshold`, and `time` is 0.36 like `stratum`
_SCORES = 'Where higher is better, set `metric` to "score"; where lower is, to "loss".'
# The words of scikit-learn, Fairlearn, AIF360, MLflow, lifelines and testing tools.
_ELSEWHERE = {
    "groups": "sensitive_features protected_attributes protected_attribute_names attributes by "
    "segments group_by",
    "columns.label": "y y_true target targets outcome label_column label_name labels",
    "columns.generic": "baseline champion baseline_model",
    "columns.personalized": "y_pred y_score prediction predictions challenger candidate",
    "columns.weight": "sample_weight weights exposure",
    "columns.subject": "id user_id patient_id unit",
    "columns.cluster": "site psu",
    "columns.time": "duration duration_col follow_up",
    "columns.event": "status event_col",
    "columns.arm": "variant treatment",
    "metric": "scoring metrics",
    "positive_label": "pos_label positive_class",
    "threshold": "cutoff",
    "confidence": "alpha confidence_level significance",
    "required_gain": "margin tolerance min_gain",
    "bootstrap.seed": "random_state",
}
_MEANT = {word: field for field, words in _ELSEWHERE.items() for word in words.split()}


def hint(name: str, known: Sequence[str]) -> str:
    """`known` are the fields that may stand where `name` does."""
    name = name.lower()[:100]
    if name in ("higher_is_better", "greater_is_better", "lower_is_better", "direction"):
        return _SCORES
    elsewhere = [_MEANT[name]] if name in _MEANT else []
    if name not in known and name in Columns.model_fields:
        elsewhere.insert(0, f"columns.{name}")
    if "groups" not in known and "personalized" not in known:
        elsewhere = []  # those words stand for fields of the spec itself, or of its columns
    for meant in elsewhere or get_close_matches(name, known, n=1, cutoff=_LIKENESS):
        return f"Did you mean `{meant}`?"
    if len(known) > 12:
        return "Remove it, or keep it as text in `metadata`."
    return f"The fields here are {', '.join(f'`{each}`' for each in known)}."
