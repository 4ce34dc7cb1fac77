"""Every group as a flat row, for a spreadsheet or a data frame."""

from typing import Any

from bop_audit.schemas.result_groups import GroupGain, GroupRates
from bop_audit.schemas.spec import Spec

_FIGURES = [name for name in GroupGain.model_fields if name != "group"]
_RATES = [name for name in GroupRates.model_fields if name != "model"]


def figure_names(spec: Spec) -> list[str]:
    return [*_FIGURES, *(f"{model}_{rate}" for model in spec.models for rate in _RATES)]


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
    return [*map(record.get, _FIGURES), *estimates]
