"""Audit or tally files with no server and no database."""

import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from bop_audit.analysis.audit import Analysis, analyse
from bop_audit.errors import AuditError
from bop_audit.schemas.audit import DEFAULT_PROJECT, Audit, Input
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.reading import Reading, read_file, tally_file
from bop_audit.tally.raw import Tally, add
from bop_audit.version import __version__

Progress = Callable[[float], None]


def describe_input(reading: Reading) -> Input:
    return Input(
        format=reading.format,
        separator=reading.separator,
        encoding=reading.encoding,
        decimal=reading.decimal,
        compression=reading.compression,
        positive_label=reading.cleaned.positive_label,
    )


def audit_file(
    path: Path, spec: Spec, limits: InputLimits, progress: Progress
) -> tuple[Audit, Analysis]:
    started = datetime.now(UTC)
    reading = read_file(path, spec, limits, progress=progress)
    analysis = analyse(reading.cleaned, spec)
    audit = Audit(
        id=str(uuid.uuid4()),
        status="succeeded",
        project=DEFAULT_PROJECT,
        created_at=started,
        finished_at=datetime.now(UTC),
        erased_at=None,
        model=spec.model,
        metadata=spec.metadata,
        policy=spec.policy,
        submitted_by=None,
        input=describe_input(reading),
        error=None,
        service_version=__version__,
        record_hash=None,
        spec=spec,
        result=analysis.result,
    )
    return audit, analysis


def tally_files(
    paths: Sequence[Path], spec: Spec, limits: InputLimits, progress: Progress
) -> Tally:
    parts: list[Tally] = []
    for path in paths:
        try:
            part = tally_file(
                path, spec, limits, progress=lambda done: progress((len(parts) + done) / len(paths))
            )
        except AuditError as error:
            raise type(error)(error.code, f"{path}: {error.detail}", error.faults) from None
        parts.append(part)
    return add(parts)
