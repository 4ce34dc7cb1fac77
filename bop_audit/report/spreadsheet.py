"""Every group as CSV, with no cell that a spreadsheet would run as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from bop_audit.report.group_table import attribute_names, figure_names, figures_of
from bop_audit.report.selection import without_small_rates
from bop_audit.schemas.spec import Spec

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
    lines = (
        [
            *(as_text(record["group"][attribute]) for attribute in attributes),
            *map(_cell, figures_of(without_small_rates(record, min_group_size), spec)),
        ]
        for record in groups
        if record["rows"] >= min_group_size
    )
    yield _encoded([[*map(as_text, attribute_names(spec)), *figure_names(spec)]])
    while chunk := _encoded(islice(lines, _LINES_IN_A_CHUNK)):
        yield chunk


def _cell(figure: object) -> object:
    return str(figure).lower() if isinstance(figure, bool) else figure


def _encoded(lines: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    return text.getvalue().encode()
