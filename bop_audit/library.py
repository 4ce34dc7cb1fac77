"""Audit and tally tables with no server and no database."""

import os
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, Unpack

from bop_audit.analysis.audit import analyse
from bop_audit.errors import UnknownFormat, spec_error
from bop_audit.keywords import SpecKeywords, spec_document, takes_spec_keywords
from bop_audit.results import Audit, AuditResult, with_groups
from bop_audit.schemas import audit as replies
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.duplicates import add_parts
from bop_audit.tables.local import existing, local_limits, local_source
from bop_audit.tables.parts import Parts
from bop_audit.tables.reading import count_table, read_table
from bop_audit.tables.sources import tally_in
from bop_audit.tables.table import Progress
from bop_audit.tally import raw
from bop_audit.tally.file import decode, encode
from bop_audit.tally.matching import spec_members
from bop_audit.version import __version__


class Tally:
    """The counts and sums that a table reduces to. It holds no row, and `+` adds two.

    It does show the outcomes of small groups, so guard it like a result.
    """

    def __init__(self, counted: raw.Tally) -> None:
        self._counted = counted

    @property
    def rows(self) -> int:
        """The people counted, before any are dropped or excluded."""
        return self._counted.rows

    @property
    def spec(self) -> dict[str, Any]:
        """The spec members that shaped it. An audit of it takes them as given."""
        return spec_members(self._counted.shape)

    def __add__(self, other: "Tally") -> "Tally":
        if not isinstance(other, Tally):
            return NotImplemented
        return Tally(add_parts([self._counted, other._counted]))

    def __radd__(self, other: int) -> "Tally":
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def to_bytes(self) -> bytes:
        return encode(self._counted)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(decode(data))

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        counted = tally_in(existing(path), local_limits(None))
        if counted is None:
            raise UnknownFormat(
                "unknown_format", f"{path} is not a tally file: make one with `make_tally`."
            )
        return cls(counted)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"Tally(rows={self.rows}, groups={self.spec['groups']!r})"


@takes_spec_keywords
def audit(
    table: Any,
    *,
    generic: Any = None,
    personalized: Any = None,
    input_limits: Mapping[str, int] | None = None,
    **spec: Unpack[SpecKeywords],
) -> AuditResult:
    """Does every group benefit from the personalized model?

    `table` is a pandas, Polars or Arrow table, a mapping of names to arrays or lists, a path, or a
    tally. It has a row for each person, with the group's attributes and the columns `label`,
    `generic` and `personalized`. Where a model's predictions are in a table of their own, pass
    that as `generic` or `personalized`, and name the column of ids in `join_on`.

    Bad input raises `AuditError`. `input_limits` changes limits on size, such as
    `{"max_groups": 2_000_000}`. The other keywords are the members of a spec.
    """
    limits = local_limits(input_limits)
    source, document = source_and_spec(Parts(table, generic, personalized), spec, limits)
    result = run_audit(source, _without_policy(document), limits).result
    assert result is not None
    return result


@takes_spec_keywords
def make_tally(
    table: Any,
    *,
    generic: Any = None,
    personalized: Any = None,
    input_limits: Mapping[str, int] | None = None,
    **spec: Unpack[SpecKeywords],
) -> Tally:
    """Reduce a table, or one part of it, to a tally that can be added, saved and audited.

    It takes the same arguments as `audit`.
    """
    limits = local_limits(input_limits)
    source, document = source_and_spec(Parts(table, generic, personalized), spec, limits)
    return Tally(count_table(source, _without_policy(document), limits))


def run_audit(
    source: object, spec: Spec, limits: InputLimits, progress: Progress | None = None
) -> Audit:
    started = datetime.now(UTC)
    reading = read_table(source, spec, limits, progress=progress)
    analysis = analyse(reading.cleaned, spec)
    finished = replies.Audit(
        id=str(uuid.uuid4()),
        status="succeeded",
        project=replies.DEFAULT_PROJECT,
        created_at=started,
        finished_at=datetime.now(UTC),
        erased_at=None,
        model=spec.model,
        metadata=spec.metadata,
        policy=spec.policy,
        submitted_by=None,
        input=reading.input,
        error=None,
        service_version=__version__,
        record_hash=None,
        spec=spec,
        result=analysis.result,
    )
    return with_groups(finished, analysis.groups, analysis.slices)


def source_and_spec(
    tables: Parts, keywords: Mapping[str, Any], limits: InputLimits
) -> tuple[Parts, dict[str, Any]]:
    """The tables as the readers take them, and the spec, filled in by a tally's own members."""
    sources = (tables.file, tables.generic, tables.personalized)
    parts, document = Parts(*(_source(table, limits) for table in sources)), spec_document(keywords)
    if isinstance(parts.file, raw.Tally):
        document = spec_members(parts.file.shape) | document
    return parts, document


def _source(table: object, limits: InputLimits) -> object:
    return table._counted if isinstance(table, Tally) else local_source(table, limits)


def _without_policy(document: dict[str, Any]) -> Spec:
    if document.get("policy") is not None:
        raise spec_error(
            "A policy lives in a service's settings: use `Client.audit`, or leave `policy` out.",
            "/policy",
            "unknown_policy",
        )
    return parse_spec(document)
