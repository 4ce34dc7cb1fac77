"""Stored audits in the forms that people and serving code read. Child processes render them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any, Literal

import orjson
from pydantic import BaseModel

from app.config.settings import Settings
from app.services import documents
from app.services.audits import stored
from app.services.context import Context
from app.services.runtime import children
from bop_audit.report.spreadsheet import csv_chunks
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.spec import Spec

ReportFormat = Literal["html", "markdown"]
View = Callable[..., str | BaseModel]
_GROUPS_IN_A_TASK = 1024  # few enough to count as small work
_FIX = "Page through the audit's `/groups` instead."


def render(
    context: Context, project: str, view: View, audit_ids: Sequence[str], **options: Any
) -> str:
    """Call `view` with each of these audits and its groups, and then with the `options`."""
    call = partial(_render, context.settings, project, partial(view, **options), audit_ids)
    return children.run(context.settings, children.Task(call, project, "Showing this audit", _FIX))


def _render(settings: Settings, project: str, view: View, audit_ids: Sequence[str]) -> str:
    # The child reads the groups itself. Each waiting request would otherwise hold all of them.
    context, arguments = Context(settings), list[object]()
    with closing(context.database):
        for audit_id in audit_ids:
            row = stored.get_succeeded(context, project, audit_id)
            audit = Audit.model_validate_json(documents.whole_audit(row))
            arguments += [audit, map(orjson.loads, stored.all_groups(context, row))]
        shown = view(*arguments)
    return shown if isinstance(shown, str) else shown.model_dump_json()


def export_groups(
    context: Context, project: str, audit_id: str, *, min_group_size: int = 0
) -> Iterator[bytes]:
    """The audit is looked up at once, so that a refusal comes before the first byte."""
    row = stored.get_succeeded(context, project, audit_id)

    def chunks() -> Iterator[bytes]:
        groups, is_first = stored.all_groups(context, row), True
        while (some := list(islice(groups, _GROUPS_IN_A_TASK))) or is_first:
            write = partial(_csv_lines, row.spec, some, min_group_size, with_header=is_first)
            yield children.run(
                context.settings, children.Task(write, project, "Writing this file", _FIX)
            )
            is_first = False

    return chunks()


def _csv_lines(spec: str, groups: list[bytes], min_group_size: int, *, with_header: bool) -> bytes:
    header, *lines = csv_chunks(
        Spec.model_validate_json(spec), map(orjson.loads, groups), min_group_size=min_group_size
    )
    return b"".join([header, *lines] if with_header else lines)
