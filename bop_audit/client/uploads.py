"""What the client sends for a table: its tally, or on request its rows."""

import io
from pathlib import Path
from typing import Any, BinaryIO, Literal

from bop_audit.client.connection import Connection, parse
from bop_audit.errors import Invalid
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.policy import PolicyList, filled_in, unknown_policy
from bop_audit.schemas.spec import Spec
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.reading import read_table, used_columns
from bop_audit.tables.table import Progress
from bop_audit.tally.file import encode
from bop_audit.tally.raw import Tally

Send = Literal["tally", "rows"]


def file_to_send(
    connection: Connection,
    source: object,
    document: dict[str, Any],
    send: Send,
    limits: InputLimits,
    progress: Progress | None,
) -> BinaryIO:
    if send not in ("tally", "rows"):
        raise Invalid("invalid_parameter", '`send` must be "tally" or "rows".')
    if isinstance(source, Tally):
        return io.BytesIO(encode(source))
    if send == "rows" and isinstance(source, Path):
        return _ReportingFile(source, progress)
    spec = _whole_spec(connection, document)
    if send == "rows":
        file = io.BytesIO()
        used_columns(source, spec, limits).write_parquet(file)
        return file
    # The service would clean the tally too, but only here can a refusal name the rows.
    return io.BytesIO(encode(read_table(source, spec, limits, progress=progress).tally))


def _whole_spec(connection: Connection, document: dict[str, Any]) -> Spec:
    """A policy may name the columns and the metric, so it is needed before rows are counted."""
    name = document.get("policy")
    if name is None:
        return parse_spec(document)
    listed = parse(PolicyList, connection.request("GET", "/v1/policies"))
    policies = {policy.name: policy.spec for policy in listed.items}
    if not isinstance(name, str) or name not in policies:
        raise unknown_policy(name, list(policies))
    return parse_spec(filled_in(document, policies[name]))


class _ReportingFile(io.BufferedReader):
    def __init__(self, path: Path, progress: Progress | None) -> None:
        super().__init__(io.FileIO(path))
        self._size, self._progress = max(path.stat().st_size, 1), progress

    def read(self, size: int | None = -1) -> bytes:
        if self._progress:
            self._progress(self.tell() / self._size)
        return super().read(size)
