"""The estimators that an audit hands back. Each takes the whole frame, and picks its columns."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import narwhals as nw
import numpy as np

from bop_audit.errors import Invalid, data_error
from bop_audit.estimators.predicting import positive_at, predictions
from bop_audit.rollouts import Rollout
from bop_audit.schemas.spec import Spec
from bop_audit.tables.columns import missing_columns

Frame = nw.DataFrame[Any]


def frame_of(table: Any) -> Frame:
    try:
        frame: Frame = nw.from_native(table, eager_only=True)
    except (TypeError, nw.exceptions.DuplicateError) as error:
        raise data_error(
            "unsupported_table",
            "The table must be a pandas or Polars data frame whose columns have different names. "
            "Read a file with `read_csv`, and `collect()` a lazy frame.",
        ) from error
    return frame


def require_columns(frame: Frame, names: Sequence[str]) -> None:
    if missing := [name for name in dict.fromkeys(names) if name not in frame.columns]:
        raise missing_columns(missing, [str(name) for name in frame.columns], set(names))


class _Fitted:
    """What scikit-learn asks of an estimator that is trained already."""

    estimator: Any

    def fit(self, *_: Any, **__: Any) -> Self:
        """Does nothing: an audit holds only for the model as it was audited."""
        return self

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.estimator!r})"

    def __getattr__(self, name: str) -> Any:
        """What was learnt, such as `classes_` or `best_params_`, is the inner estimator's."""
        if name.endswith("_") and not name.startswith("_"):
            return getattr(self.estimator, name)
        if name in _PREDICTIONS and hasattr(self.estimator, name):
            return partial(self._call, name)
        raise AttributeError(name)

    def _call(self, method: str, table: Any) -> Any:
        raise NotImplementedError


_PREDICTIONS = "predict", "predict_proba", "decision_function", "predict_survival_function"


class Model(_Fitted):
    """An estimator that reads `features`, with one fixed value in place of each hidden one."""

    def __init__(self, estimator: Any, features: Sequence[str], hidden: Mapping[str, Any]) -> None:
        self.estimator = estimator
        self.features = list(features)
        self.hidden = dict(hidden)  # a series of one value each, which keeps the column's type

    def inputs(self, table: Any) -> Any:
        frame = frame_of(table)
        require_columns(frame, [name for name in self.features if name not in self.hidden])
        everywhere = np.zeros(len(frame), dtype=np.int64)
        constants = {
            name: nw.from_native(value, series_only=True)[everywhere]
            for name, value in self.hidden.items()
        }
        return frame.with_columns(**constants).select(self.features).to_native()

    def _call(self, method: str, table: Any) -> Any:
        return getattr(self.estimator, method)(self.inputs(table))


class Predictor(_Fitted):
    """Serves each person the model that the rollout gives their group."""

    def __init__(self, generic: Model, personalized: Model, rollout: Rollout, spec: Spec) -> None:
        self.generic, self.estimator = generic, personalized
        self.rollout, self.spec = rollout, spec

    def _call(self, method: str, table: Any) -> Any:
        frame = frame_of(table)
        require_columns(frame, self.spec.attributes)
        gets = self.rollout.assign(frame.select(self.spec.attributes).to_native())
        generic, personalized = (
            self._predictions(role, model, method, table)
            for role, model in (("generic", self.generic), ("personalized", self.estimator))
        )
        return np.where((gets == "personalized").to_numpy(), personalized.T, generic.T).T

    def _predictions(self, role: str, model: Model, method: str, table: Any) -> Any:
        thresholds = self.spec.condition.threshold
        if method != "predict" or thresholds is None:
            return np.asarray(getattr(model, method)(table))
        # The classes that were audited came from this threshold, not from the estimator's own.
        scores = predictions(model, table, self.spec)
        positive = positive_at(model.classes_, self.spec)
        if positive is None or len(model.classes_) > 2:
            detail = "One class was audited against the rest, so use `predict_proba`."
            raise Invalid("invalid_parameter", detail)
        return model.classes_[np.where(scores >= getattr(thresholds, role), positive, 1 - positive)]
