"""Count the audits of each model, version and policy, since trying until one passes works."""

import sqlalchemy as sa

from app.config.settings import Settings
from app.storage import audits, schema
from bop_audit.errors import Conflict, spec_error
from bop_audit.schemas.spec import Spec


def require_version(settings: Settings, spec: Spec) -> None:
    """A limit on the audits of a version means nothing unless each audit names one."""
    limited = settings.policy(spec.policy).max_audits_per_version is not None
    if limited and not (spec.model and spec.model.version):
        raise spec_error(
            f"The policy {spec.policy!r} limits the audits of each version, so name both: "
            '"model": {"name": "credit", "version": "3"}.',
            "/model/version" if spec.model else "/model",
            "model_required",
        )


def next_attempt(
    settings: Settings,
    connection: sa.Connection,
    project: str,
    spec: Spec,
    table: sa.Table = schema.audits,
) -> int:
    """The number of the audit, or the monitor, that this transaction is about to store."""
    if spec.model is None and spec.policy is None:
        return 1
    name, version = (spec.model.name, spec.model.version) if spec.model else (None, None)
    earlier = audits.lock_attempts(connection, project, name, version, spec.policy, table)
    most = settings.policy(spec.policy).max_audits_per_version
    if most is not None and earlier >= most:
        raise Conflict(
            "too_many_attempts",
            f"This version has used up its {table.name} under the policy {spec.policy!r}, which "
            f"allows {most:,}. Erased and cancelled ones count. Use the earlier result, or audit a "
            "new version on new rows.",
        )
    return earlier + 1
