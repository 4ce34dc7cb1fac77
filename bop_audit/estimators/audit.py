"""Train the models that an audit compares, and audit them on rows that they have not seen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import PrivateAttr
from sklearn.base import is_classifier

from bop_audit.arrays import Counts
from bop_audit.errors import Invalid, data_error, spec_error
from bop_audit.estimators.models import Frame, Model, Predictor, frame_of, require_columns
from bop_audit.estimators.predicting import default_metric, predictions
from bop_audit.estimators.splitting import groups_of, held_out
from bop_audit.estimators.training import (
    as_fitted,
    blaming,
    choose_features,
    fit_models,
    require_attributes,
)
from bop_audit.keywords import spec_document
from bop_audit.library import audit
from bop_audit.metrics.several_classes import LOSSES
from bop_audit.results import AuditResult
from bop_audit.schemas.spec import Spec
from bop_audit.schemas.spec_checks import json_pointer, parse_spec
from bop_audit.tables.assigning import Assignment
from bop_audit.tables.faults import quote, rows_phrase

_MOST_REPORTED = 64  # as `envy.columns` allows


@dataclass(frozen=True)
class _Training:
    models: dict[str, Model] = field(compare=False)
    test_rows: Counts = field(compare=False)
    spec: Spec = field(compare=False)


class EstimatorResult(AuditResult):
    """An audit's result, with the models that were audited."""

    _training: _Training = PrivateAttr()

    @property
    def models(self) -> dict[str, Model]:
        """`generic`, `personalized` and each `without NAME`. `.estimator` is the fitted one."""
        return self._training.models

    @property
    def test_rows(self) -> Counts:
        """The positions of the rows that were audited."""
        return self._training.test_rows

    def predictor(self) -> Predictor:
        """One picklable estimator that serves each person the model of the rollout."""
        generic, personalized = self.models["generic"], self.models["personalized"]
        return Predictor(generic, personalized, self.rollout(), self._training.spec)


def audit_estimator(
    estimator: Any,
    table: Any,
    *,
    label: str | None = None,
    features: Sequence[str] | None = None,
    generic: Any = None,
    fitted: bool = False,
    test_size: float = 0.5,
    random_state: int | None = 0,
    fit_params: Mapping[str, Any] | None = None,
    envy: bool = False,
    **keywords: Any,
) -> EstimatorResult:
    """Should this scikit-learn estimator use the attributes in `groups`?

    It holds out `test_size` of a pandas or Polars frame, fits clones with and without the
    attributes on the rest, and audits the held-out rows. `generic` is another estimator for that
    role; with `fitted`, both are trained already and every row is audited. `features` are by
    default all columns that have no other role. `fit_params` go to `fit`, with one value a row cut
    to the training rows. `envy` also tests envy-freeness. Other keywords are those of `audit`.
    """
    frame = frame_of(table)
    document = _document(estimator, label, keywords)
    if is_classifier(estimator) and "classes" not in document:
        document |= _several_classes(frame, document)
    spec = parse_spec(document)
    _check_options(spec, test_size)
    roles = [name for role, name in spec.columns if name and role not in spec.models]
    used = list(dict.fromkeys([*spec.attributes, *spec.explored, *roles]))
    require_columns(frame, used)
    groups = groups_of(frame, spec)
    has_outcome = _has_outcome(frame, spec)
    if fitted:
        rows = np.arange(len(frame))
        trained_on = getattr(estimator, "feature_names_in_", None)
        features = choose_features(
            frame, spec, features or (None if trained_on is None else [*trained_on])
        )
        models = {
            "personalized": as_fitted("personalized", estimator, features, []),
            "generic": as_fitted("generic", generic, features, spec.attributes),
        }
        choose_features(frame, spec, [*models["generic"].features, *spec.attributes])
        require_attributes(models["personalized"], frame, spec)
    else:
        features = choose_features(frame, spec, features)
        is_held = held_out(frame, groups, spec, test_size, random_state)
        rows, training = np.flatnonzero(is_held), np.flatnonzero(~is_held & has_outcome)
        params = {
            name: np.asarray(value)[training] if np.shape(value)[:1] == (len(frame),) else value
            for name, value in (fit_params or {}).items()
        }
        models = fit_models(
            estimator, generic, frame[training], features, spec, random_state, params
        )

    held = frame[rows]
    columns = {name: held[name].to_native() for name in used}
    for name, model in models.items():
        with blaming(name, "could not predict the audited rows"):
            columns[_column(name)] = predictions(model, held, spec)
    if columns[_column("personalized")].ndim == 2:
        document["classes"] = models["personalized"].classes_.tolist()
        if spec.metric in LOSSES and not spec.has_several_classes and not spec.guards:
            document.setdefault("positive_label", document["classes"][1])  # either gives the same
    if not fitted:
        without = {name: f"without {name}" for name in spec.attributes}
        document["without"] = {
            name: _column(model if model in models else "generic")
            for name, model in without.items()
        }
    if envy:
        document["envy"] = {"columns": {}}
        for name, group, reported in _misreported(frame, rows, groups, spec):
            columns[name] = predictions(models["personalized"], reported, spec)
            document["envy"]["columns"][name] = group
    found = audit(columns, **document)
    result = EstimatorResult.model_construct(**dict(found))
    result._origin, result._training = found._origin, _Training(models, rows, spec)
    return result


def _column(model: str) -> str:
    return f"{model} model"


def _document(estimator: Any, label: str | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    document = {"metric": default_metric(estimator)} | spec_document(keywords)
    if isinstance(given := document.get("columns", {}), dict):
        models = {role: _column(role) for role in ("generic", "personalized")}
        document["columns"] = (
            ({"label": None} if given.get("event") else {})
            | given
            | models
            | ({"label": label} if label else {})
        )
    return document


def _several_classes(frame: Frame, document: dict[str, Any]) -> dict[str, Any]:
    """The spec's checks must know in advance if there are more than two."""
    label = (
        document["columns"].get("label", "label") if isinstance(document["columns"], dict) else None
    )
    found = frame[label].drop_nulls().unique().to_list() if label in frame.columns else []
    return {"classes": found} if len(found) > 2 else {}


def _check_options(spec: Spec, test_size: float) -> None:
    if not 0 < test_size < 1:
        raise Invalid("invalid_parameter", "`test_size` is a share of the rows, such as 0.5.")
    unusable = {
        "columns.count": spec.columns.count,
        "columns.arm": spec.columns.arm,
        "join_on": spec.join_on,
        "without": spec.without,
        "tradeoff": spec.tradeoff,
        "metric": not spec.condition.metric.needs_label,
    }
    for name in (name for name, is_given in unusable.items() if is_given):
        raise spec_error(
            f"`audit_estimator` makes its own predictions from one row a case, so it cannot take "
            f"this `{name}`. Leave it out, or use `audit`.",
            json_pointer(name.split(".")),
        )


def _has_outcome(frame: Frame, spec: Spec) -> Any:
    """Checked before any fit, so that a gap neither wastes one nor passes for a class."""
    names = filter(None, (spec.columns.label, spec.columns.time, spec.columns.event))
    known = np.ones(len(frame), dtype=bool)
    for name in names:
        column = frame[name].fill_nan(None) if frame[name].dtype.is_float() else frame[name]
        known &= ~column.is_null().to_numpy()
        if not known.all() and spec.on_missing == "error":
            raise data_error(
                "missing_value",
                f"The column {quote(name)} is empty in {rows_phrase(int((~known).sum()))}. Fill "
                'them in, or set `on_missing` to "drop".',
                name,
            )
    return known


def _misreported(
    frame: Frame, rows: Counts, groups: Assignment, spec: Spec
) -> Iterator[tuple[str, dict[str, Any], Frame]]:
    """For each group, the audited rows as they would be if everybody claimed to be in it."""
    if len(groups.groups) > _MOST_REPORTED:
        raise spec_error(f"`envy` takes at most {_MOST_REPORTED} groups: name fewer.", "/envy")
    for at, group in enumerate(groups.groups):
        members = np.flatnonzero(groups.of_row == at)
        # Within a bin, people keep their own value, and take that of a member otherwise.
        borrowed = np.resize(members, len(rows))
        values = {}
        for position, name in enumerate(spec.attributes):
            is_same = np.array([each[position] == group[position] for each in groups.groups])
            values[name] = frame[name][np.where(is_same[groups.of_row[rows]], rows, borrowed)]
        reported = dict(zip(spec.attributes, group, strict=True))
        yield f"as group {at + 1}", reported, frame[rows].with_columns(**values)
