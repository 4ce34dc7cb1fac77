"""Every group as CSV, with no cell that a spreadsheet would run as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from bop_audit.schemas.result_groups import GroupGain, GroupRates
from bop_audit.schemas.spec import Spec

_FIGURES = [name for name in GroupGain.model_fields if name != "group"]
_RATES = [name for name in GroupRates.model_fields if name != "model"]
_LINES_IN_A_CHUNK = 512
# Where a list separator is `;` or a tab, a cell can also start in the middle of a value.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s\x00-\x1f\ufeff"]*[-=+@＝＋－＠'])""")


def as_text(value: str | None) -> str | None:
    """A leading apostrophe is doubled too, so that two values never become one."""
    return value and _FORMULA.sub("'", value)


def csv_chunks(
    spec: Spec, groups: Iterable[dict[str, Any]], *, min_group_size: int = 0
) -> Iterator[bytes]:
    attributes = spec.attributes
    rates = [f"{model}_{rate}" for model in spec.models for rate in _RATES]
    lines = (
        [
            *(as_text(record["group"][attribute]) for attribute in attributes),
            *_figures(record),
            *(_rates(record) or [None] * len(rates)),
        ]
        for record in groups
        if record["rows"] >= min_group_size
    )
    yield _encoded([_header(attributes, [*_FIGURES, *rates])])
    while chunk := _encoded(islice(lines, _LINES_IN_A_CHUNK)):
        yield chunk


def _header(attributes: list[str], figures: list[str]) -> list[str | None]:
    names, taken = [], {*attributes, *figures}
    for name in attributes:
        if name in figures:
            while name in taken:
                name = f"group_{name}"
        names.append(as_text(name))
    return [*names, *figures]


def _figures(record: dict[str, Any]) -> Iterator[object]:
    for name in _FIGURES:
        value = record[name]
        yield str(value).lower() if isinstance(value, bool) else value


def _rates(record: dict[str, Any]) -> list[float | None]:
    models = record["rates"] or ()
    return [model[rate] and model[rate]["estimate"] for model in models for rate in _RATES]


def _encoded(lines: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    return text.getvalue().encode()
