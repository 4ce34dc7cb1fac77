"""Every group as a flat row, for a spreadsheet or a data frame."""

from typing import Any

from bop_audit.metrics.catalogue import METRICS
from bop_audit.schemas.result_groups import GroupGain, GroupRates
from bop_audit.schemas.spec import Spec

# Figures that only some audits have come last, so that the others keep their places.
_OPTIONAL = [name for name, field in GroupGain.model_fields.items() if not field.is_required()]
_FIGURES = [name for name in GroupGain.model_fields if name not in ("group", *_OPTIONAL)]
_RATES = [name for name in GroupRates.model_fields if name != "model"]
_CALIBRATION = {
    "observed": "observed",
    "expected": "expected",
    "ratio": "ratio",
    "lower": "ratio_lower",
    "upper": "ratio_upper",
}


def figure_names(spec: Spec) -> list[str]:
    rates = (f"{model}_{rate}" for model in spec.models for rate in _RATES)
    calibrated = spec.models if spec.calibration else []
    totals = (f"{model}_{name}" for model in calibrated for name in _CALIBRATION.values())
    arms = (
        f"{model}_{name}" for model in spec.models if spec.allocation for name in ("rows", "mean")
    )
    return [*_FIGURES, *rates, *_extra_fields(spec), *totals, *arms]


def _extra_fields(spec: Spec) -> tuple[str, ...]:
    metric = METRICS.get(spec.metric)  # a newer service may know more of them
    fields = [*metric.extra_fields] if metric else []
    columns, compared = spec.columns, len(spec.models) == 2
    if compared and (columns.weight or columns.cluster):
        fields += ["standard_error", "degrees_of_freedom"]
    fields += ["effective_rows"] * (columns.weight is not None) + ["rollout"] * compared
    fields += ["events", "censored"] * (spec.horizon is not None)
    return tuple(dict.fromkeys(fields))


def attribute_names(spec: Spec) -> list[str]:
    """An attribute that is named like a figure gets `group_` in front."""
    figures = figure_names(spec)
    names, taken = [], {*spec.attributes, *figures}
    for name in spec.attributes:
        if name in figures:
            while name in taken:
                name = f"group_{name}"
        names.append(name)
    return names


def figures_of(record: dict[str, Any], spec: Spec) -> list[Any]:
    """A group's figures, in the order of `figure_names`. Older results lack the newer ones."""
    rates = record["rates"] or [dict.fromkeys(_RATES)] * len(spec.models)
    estimates = (model[rate] and model[rate]["estimate"] for model in rates for rate in _RATES)
    totals = (model[name] for model in record.get("calibration") or () for name in _CALIBRATION)
    arms = (arm[name] for arm in (record.get("arms") or {}).values() for name in ("rows", "mean"))
    return [
        *map(record.get, _FIGURES),
        *estimates,
        *map(record.get, _extra_fields(spec)),
        *totals,
        *arms,
    ]
