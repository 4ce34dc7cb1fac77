"""Audit or tally files with no server and no database."""

import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from app import __version__
from app.analysis.audit import Analysis, analyse
from app.config import DEFAULT_PROJECT, InputLimits
from app.errors import AuditError
from app.schemas.audit import Audit, Input
from app.schemas.spec import Spec
from app.tables.reading import Reading, read_file, tally_file
from app.tally.raw import Tally, add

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
