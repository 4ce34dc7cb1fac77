"""The report as GitHub-flavoured Markdown, short enough for a pull request or a model card."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from jinja2 import Environment

from bop_audit.report.environment import environment
from bop_audit.report.text import prose_parts, shortened, visible
from bop_audit.report.view import prepare
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.result_base import GroupName

GROUPS_SHOWN = 10
_LONGEST_VALUE = 60
_LONGEST_NAME = 300
_PIECE = re.compile(r"[^\s`|\\]+|.")
_MARKUP = re.compile(r"[\\*\[\]|~#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "&#96;"})
# Hosts find mentions, links, formulas and emoji after escapes are undone, but never in code.
_ACTED_ON = re.compile(r"[@$]|#\d|gh-\d|://|www\.|:[\w+-]+:", re.IGNORECASE)


class _Ready(str):
    """Markdown that is escaped already."""


def render_markdown(
    audit: Audit, groups: Iterable[dict[str, Any]], *, min_group_size: int = 0
) -> str:
    """`groups` yields every group of the audit once, in result order."""
    report = prepare(audit, groups, GROUPS_SHOWN, min_group_size)
    return _templates().get_template("report.md").render(report=report)


def escape(text: str) -> str:
    """Text for the middle of a line or for a table cell."""

    def piece(found: re.Match[str]) -> str:
        if _ACTED_ON.search(found[0]):
            return f"`{found[0]}`"
        return _MARKUP.sub(r"\\\g<0>", found[0]).translate(_ENTITIES)

    return _PIECE.sub(piece, visible(text))


@cache
def _templates() -> Environment:
    templates = environment(autoescape=False, finalize=_printed)
    templates.filters.update(prose=_prose, name=_name)
    return templates


def _printed(value: object) -> str:
    return value if isinstance(value, _Ready) else escape(str(value))


def _prose(text: str) -> str:
    # Two code spans that touched would run together, and let markup out.
    if _ACTED_ON.search(text):
        return _Ready(escape(text))
    parts = (f"`{part}`" if is_field else escape(part) for part, is_field in prose_parts(text))
    return _Ready("".join(parts))


def _name(group: GroupName) -> str:
    parts = (
        f"{shortened(attribute, _LONGEST_VALUE)} "
        + ("is missing" if value is None else f"= {shortened(value, _LONGEST_VALUE)}")
        for attribute, value in group.items()
    )
    return shortened(", ".join(parts), _LONGEST_NAME)
