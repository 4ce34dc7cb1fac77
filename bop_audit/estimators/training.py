"""Choose the features, and fit the personalized model and those that lack attributes."""

import re
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from bop_audit.errors import AuditError, Invalid, data_error, spec_error
from bop_audit.estimators.models import Frame, Model, frame_of, require_columns
from bop_audit.schemas.spec import Spec
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.faults import quote
from bop_audit.tables.layouts.censoring import with_events
from bop_audit.tally.shape import EVENT

_ID = re.compile(r"(.*[_ ])?u?u?id|unnamed: 0|index", re.IGNORECASE)
_QUIET_SECONDS = 2


def choose_features(frame: Frame, spec: Spec, given: Sequence[str] | None) -> list[str]:
    roles = {
        name: role for role, name in spec.columns if isinstance(name, str) and role not in _MODELS
    }
    if given is None:
        given = [
            name
            for name in frame.columns
            if name in spec.attributes or not (name in roles or _is_row_id(frame[name]))
        ]
    require_columns(frame, given)
    for name in (*given, *spec.attributes):
        if (role := roles.get(name)) in ("label", "time", "event", "subject"):
            raise _leak(name, f"is the {role}")
        if spec.columns.label and _same(frame[name], frame[spec.columns.label]):
            raise _leak(name, "is a copy of the label")
    if unread := [name for name in spec.attributes if name not in given]:
        raise _unread(unread[0], "Add it to the features")
    return list(given)


_MODELS = "generic", "personalized"


def _is_row_id(column: nw.Series[Any]) -> bool:
    return bool(_ID.fullmatch(str(column.name))) and column.n_unique() == len(column)


def _same(one: nw.Series[Any], other: nw.Series[Any]) -> bool:
    known = ~(one.is_null() | other.is_null())
    return bool(known.any()) and one.filter(known).to_list() == other.filter(known).to_list()


def _leak(column: str, why: str) -> Invalid:
    return data_error(
        "label_in_features",
        f"The column {quote(column)} {why}, so no model may learn from it. Leave it out of "
        "`features` and `groups`.",
        column,
    )


def _unread(column: str, fix: str) -> Invalid:
    return data_error(
        "attribute_not_used",
        f"The estimator never reads {quote(column)}, so it cannot gain from it. {fix}, or move it "
        "from `groups` to `explore`.",
        column,
    )


def fit_models(
    estimator: Any,
    generic: Any,
    rows: Frame,
    features: list[str],
    spec: Spec,
    seed: int | None,
    fit_params: Mapping[str, Any],
) -> dict[str, Model]:
    """The personalized model, the generic one, and one `without` each of several attributes."""
    commonest = {name: _commonest(rows[name]) for name in spec.attributes}
    plans = {
        "personalized": (estimator, {}),
        "generic": (estimator if generic is None else generic, commonest),
    }
    if len(commonest) > 1 or generic is not None:
        plans |= {f"without {name}": (estimator, {name: commonest[name]}) for name in commonest}
    models, started = {}, time.monotonic()
    outcome = _outcome(rows, spec)
    for name, (template, hidden) in plans.items():
        with blaming(name, "could not be fitted"):
            model = models[name] = Model(_seeded(clone(template), seed), features, hidden)
            model.estimator.fit(model.inputs(rows), outcome, **fit_params)
        if not hidden:
            require_attributes(model, rows, spec)
        if (seconds := time.monotonic() - started) > _QUIET_SECONDS:
            print(
                f"Fitted {len(models)} of {len(plans)} models in {seconds:.0f} s.", file=sys.stderr
            )
    return models


def _outcome(rows: Frame, spec: Spec) -> Any:
    if spec.horizon is None:
        return np.array(rows[str(spec.columns.label)].to_list())
    if spec.competing_events:
        raise spec_error(
            "A survival curve treats competing events as censored, and so overstates the risk. "
            "Predict the risks yourself, and use `audit`.",
            "/competing_events",
        )
    time, event = (
        pl.Series(rows[str(c)].to_list()) for c in (spec.columns.time, spec.columns.event)
    )
    frame = pl.DataFrame({"time": time, "label": event}).with_row_index("row", 1)
    found = with_events(frame, spec, DecimalMarks())
    # scikit-survival's form of an outcome.
    return np.rec.fromarrays(
        [found["event"] == EVENT, found["time"]], dtype=[("event", bool), ("time", float)]
    )


def _commonest(column: nw.Series[Any]) -> Any:
    known = column.drop_nulls()
    if not len(known):
        return column.head(1).to_native()
    values = known.to_list()
    first = values.index(Counter(values).most_common(1)[0][0])
    return known[first : first + 1].to_native()


def _seeded(estimator: Any, seed: int | None) -> Any:
    """With one seed for all, the models differ by their attributes and not by luck."""
    settings = estimator.get_params()
    unset = [k for k, value in settings.items() if k.endswith("random_state") and value is None]
    return estimator.set_params(**dict.fromkeys(unset, seed))


def as_fitted(name: str, estimator: Any, features: list[str], hidden: list[str]) -> Model:
    """A trained estimator, on the columns that it was trained on."""
    try:
        check_is_fitted(estimator)
    except (NotFittedError, TypeError) as error:
        detail = f"`fitted=True` needs two trained models, and the {name} one is not: pass it."
        raise Invalid("estimator_not_fitted", detail) from error
    if getattr(estimator, "n_features_in_", None) == len(features) - len(hidden):
        features = [each for each in features if each not in hidden]
    return Model(estimator, [*getattr(estimator, "feature_names_in_", features)], {})


def require_attributes(model: Model, rows: Frame, spec: Spec) -> None:
    """A model may learn to ignore a column. One that runs without it was never shown it."""
    inputs = frame_of(model.inputs(rows.head(50)))
    for name in spec.attributes:
        try:
            without = model.estimator.predict(inputs.drop(name).to_native())
        except Exception:  # each library complains of a missing column in its own way
            continue
        if np.array_equal(without, model.estimator.predict(inputs.to_native())):
            raise _unread(name, "Name it in the pipeline's `ColumnTransformer`")


@contextmanager
def blaming(model: str, what: str) -> Iterator[None]:
    try:
        yield
    except AuditError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip()[:300]}"
        raise Invalid(
            "estimator_failed",
            f"The {model} model {what}. The estimator must take the frame's features as they are, "
            f"so put any encoding in a `Pipeline`. It raised {cause}",
        ) from error
