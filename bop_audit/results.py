"""An audit and its result as the library hands them out: typed, and able to show themselves."""

import html
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, overload

import polars as pl
from pydantic import PrivateAttr

from bop_audit.errors import Invalid
from bop_audit.report.group_table import attribute_names, figure_names, figures_of
from bop_audit.report.html import render_html
from bop_audit.report.markdown import render_markdown
from bop_audit.report.spreadsheet import csv_chunks
from bop_audit.rollouts import Rollout, rollout_of
from bop_audit.schemas import audit as replies
from bop_audit.schemas.result import Result
from bop_audit.schemas.result_decision import Slice

Format = Literal["html", "markdown", "csv"]
GroupSource = Callable[[], Iterable[dict[str, Any]]]
_SUFFIXES: dict[str, Format] = {".md": "markdown", ".markdown": "markdown", ".csv": "csv"}


@dataclass(frozen=True)
class _Origin:
    """Where a result came from. Two results with the same fields are equal, whatever this holds."""

    audit: replies.Audit = field(compare=False)
    groups: GroupSource = field(compare=False)
    slices: GroupSource = field(compare=False)


class AuditResult(Result):
    """What an audit found, with the fields of `result` in the HTTP reply."""

    _origin: _Origin = PrivateAttr()

    def to_frame(self) -> pl.DataFrame:
        """Every group, lowest gain first: a column for each attribute, and then its figures."""
        spec = self._origin.audit.spec
        attributes = attribute_names(spec)
        rows = [
            [*map(record["group"].get, spec.attributes), *figures_of(record, spec)]
            for record in self._origin.groups()
        ]
        return pl.DataFrame(
            rows,
            schema=[*attributes, *figure_names(spec)],
            schema_overrides=dict.fromkeys(attributes, pl.String),
            orient="row",
            infer_schema_length=None,
        )

    def all_slices(self) -> list[Slice]:
        """Every slice, where `slices.items` has only the first 100."""
        if self.slices is None or self.slices.count == len(self.slices.items):
            return [*self.slices.items] if self.slices else []
        return [Slice.model_validate(record) for record in self._origin.slices()]

    def rollout(self) -> Rollout:
        """Who gets which model, as a document for the serving side that can also assign rows."""
        return rollout_of(self._origin.audit, self._origin.groups())

    @overload
    def report(self, *, format: Format | None = None, min_group_size: int = 0) -> str: ...
    @overload
    def report(
        self, path: str | os.PathLike[str], *, format: Format | None = None, min_group_size: int = 0
    ) -> Path: ...
    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        format: Format | None = None,
        min_group_size: int = 0,
    ) -> str | Path:
        """Write the report to `path`, or without one return its text.

        The format is HTML, unless `format` or the path's ending says Markdown or CSV.
        `min_group_size` hides smaller groups, for wider circulation.
        """
        audit, groups = self._origin.audit, self._origin.groups()
        match format or _SUFFIXES.get(Path(path or "").suffix.lower(), "html"):
            case "html":
                text = render_html(audit, groups, min_group_size=min_group_size)
            case "markdown":
                text = render_markdown(audit, groups, min_group_size=min_group_size)
            case "csv":
                chunks = csv_chunks(audit.spec, groups, min_group_size=min_group_size)
                text = b"".join(chunks).decode()
            case _:
                raise Invalid("invalid_parameter", "`format` must be html, markdown or csv.")
        if path is None:
            return text
        Path(path).write_bytes(text.encode())
        return Path(path)

    def _repr_html_(self) -> str:
        # The frame keeps the report's styles and the notebook's apart.
        return (
            f'<iframe title="Audit report" sandbox srcdoc="{html.escape(self.report())}" '
            'style="width: 100%; height: 48rem; border: 0; resize: vertical"></iframe>'
        )

    def __repr__(self) -> str:
        return f"AuditResult(verdict={self.verdict!r}, headline={self.headline!r})"

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.headline, self.summary]))


class Audit(replies.Audit):
    """An audit, with the fields of the HTTP reply."""

    result: AuditResult | None
    """What was found. None unless the audit succeeded, and again once it is erased."""

    def _repr_html_(self) -> str | None:
        return self.result._repr_html_() if self.result else None


def with_groups(audit: replies.Audit, groups: GroupSource, slices: GroupSource) -> Audit:
    """The audit as the library hands it out. The sources yield every record, in result order."""
    result = None
    if audit.result is not None:
        result = AuditResult.model_construct(**dict(audit.result))
        result._origin = _Origin(audit, groups, slices)
    fields: dict[str, Any] = {**dict(audit), "result": result}
    return Audit.model_construct(**fields)
