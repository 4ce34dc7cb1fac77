"""What an estimator must put out for the spec's metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from bop_audit.errors import spec_error
from bop_audit.metrics.definition import Inputs
from bop_audit.schemas.spec import Spec
from bop_audit.tables.class_names import as_bits, bit_of, class_key
from bop_audit.tables.faults import listing


def default_metric(estimator: Any) -> str:
    if hasattr(estimator, "predict_proba") or hasattr(estimator, "predict_survival_function"):
        return "brier"
    return "error" if is_classifier(estimator) else "squared_error"


def positive_at(classes: Sequence[Any], spec: Spec) -> int | None:
    """Where the positive class stands among an estimator's classes, if one is known to be."""
    keys = [class_key(str(name)) for name in classes]
    if spec.positive_label is None:
        bits = [(as_bits(keys) or {}).get(key, key) for key in keys]
        return bits.index("1") if len(keys) == 2 and {*bits} in ({"0", "1"}, {"-1", "1"}) else None
    wanted = bit_of(class_key(str(spec.positive_label)))
    if wanted not in (bits := [*map(bit_of, keys)]):
        raise spec_error(
            f"`positive_label` is not among the classes trained on, {listing(keys)}: name one.",
            "/positive_label",
        )
    return bits.index(wanted)


def predictions(model: Any, table: Any, spec: Spec) -> Any:
    """One value for each row, or a row of probabilities where no class is the positive one."""
    metric = spec.condition.metric
    if spec.horizon is not None:
        curves = model.predict_survival_function(table)
        return np.array([1 - curve(min(spec.horizon, curve.x[-1])) for curve in curves])
    if not is_classifier(model) or all(
        c.metric.reads_classes and not c.threshold for c in spec.conditions
    ):
        return np.ravel(model.predict(table))
    positive = positive_at(model.classes_, spec)
    if hasattr(model, "predict_proba"):
        chances = model.predict_proba(table)
        return chances if positive is None or spec.has_several_classes else chances[:, positive]
    takes_any_score = metric.inputs in (Inputs.RANKS, Inputs.CLASSES)
    if takes_any_score and positive is not None and hasattr(model, "decision_function"):
        scores = model.decision_function(table)
        return scores[:, positive] if scores.ndim == 2 else scores * (1 if positive else -1)
    raise spec_error(
        f"`{metric.name}` needs probabilities, and the estimator has no `predict_proba`. Wrap it "
        'in `CalibratedClassifierCV`, or set `metric` to "error".',
        "/metric",
    )
