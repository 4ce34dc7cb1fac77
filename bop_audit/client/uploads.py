"""What the client sends for a table: its tally, or on request its rows."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal

from bop_audit.client.connection import Connection, parse
from bop_audit.errors import AuditError, Invalid
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.policy import PolicyList, filled_in, unknown_policy
from bop_audit.schemas.spec import Spec
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.faults import row_error
from bop_audit.tables.parts import Parts, part_shapes
from bop_audit.tables.reading import count_monitor_batch, read_table
from bop_audit.tables.shaping import checked_shape
from bop_audit.tables.sources import used_columns
from bop_audit.tables.table import Progress
from bop_audit.tally.file import encode
from bop_audit.tally.raw import Tally

Send = Literal["tally", "rows"]


@contextmanager
def files_to_send(
    parts: Parts,
    get_spec: Callable[[], Spec],
    send: Send,
    limits: InputLimits,
    progress: Progress | None,
    *,
    cleaning: bool = True,
) -> Iterator[dict[str, BinaryIO]]:
    """The file for each part of the form. Without `cleaning`, only the service judges the rows."""
    if send not in ("tally", "rows"):
        raise Invalid("invalid_parameter", '`send` must be "tally" or "rows".')
    if send == "tally" or isinstance(parts.file, Tally):
        # The service would clean the tally too, but only here can a refusal name the rows.
        if cleaning:
            parts = Parts(read_table(parts, get_spec(), limits, progress=progress).tally)
        else:
            parts = Parts(count_monitor_batch(parts, get_spec(), limits, progress=progress))
    with ExitStack() as opened:
        files: dict[str, BinaryIO] = {}
        for name, source in {"file": parts.file, **parts.models}.items():
            if isinstance(source, Tally):
                files[name] = io.BytesIO(encode(source))
            elif isinstance(source, Path):
                files[name] = opened.enter_context(_ReportingFile(source, progress))
            else:
                spec = get_spec()
                shape = checked_shape(spec, limits)
                if parts.models:
                    shape = part_shapes(parts, shape, spec.join_on)[name]
                files[name] = io.BytesIO()
                used_columns(source, shape, limits).write_parquet(files[name])
        yield files


def whole_spec(connection: Connection, document: dict[str, Any]) -> Spec:
    """A policy may name the columns and the metric, so it is needed before rows are counted."""
    name = document.get("policy")
    if name is None:
        return parse_spec(document)
    listed = parse(PolicyList, connection.request("GET", "/v1/policies"))
    policies = {policy.name: policy.spec for policy in listed.items}
    if not isinstance(name, str) or name not in policies:
        raise unknown_policy(name, list(policies))
    return parse_spec(filled_in(document, policies[name]))


def with_rows(refusal: Invalid, parts: Parts, spec: Spec, limits: InputLimits) -> Invalid:
    """The service's refusal of a tally, with the rows if the table alone shows the same fault."""
    try:
        read_table(parts, spec, limits)
    except AuditError as own:
        if own.code == refusal.code and own.faults and own.faults[0].rows:
            return row_error(own.code, refusal.detail, own.faults[0].column, own.faults[0].rows)
    return refusal


class _ReportingFile(io.BufferedReader):
    def __init__(self, path: Path, progress: Progress | None) -> None:
        super().__init__(io.FileIO(path))
        self._size, self._progress = max(path.stat().st_size, 1), progress

    def read(self, size: int | None = -1) -> bytes:
        if self._progress:
            self._progress(self.tell() / self._size)
        return super().read(size)
