"""Count the audits of each model, version and policy, since trying until one passes works."""

from typing import Any

import sqlalchemy as sa

from app.config.settings import Settings
from app.services.keys import Caller
from app.storage import audits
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


def new_record(
    settings: Settings, connection: sa.Connection, table: sa.Table, caller: Caller, spec: Spec
) -> dict[str, Any]:
    """The columns that a new audit and a new monitor share, with the number of its attempt."""
    name, version = (spec.model.name, spec.model.version) if spec.model else (None, None)
    key = {"model_name": name, "model_version": version, "policy": spec.policy}
    is_counted = spec.model is not None or spec.policy is not None
    earlier = audits.lock_attempts(connection, table, caller.project, **key) if is_counted else 0
    most = settings.policy(spec.policy).max_audits_per_version
    if most is not None and earlier >= most:
        raise Conflict(
            "too_many_attempts",
            f"This version has used up its {table.name} under the policy {spec.policy!r}, which "
            f"allows {most:,}. Erased and cancelled ones count. Use the earlier result, or audit a "
            "new version on new rows.",
        )
    owner = {"project": caller.project, "submitted_by": caller.name}
    return {**key, **owner, "attempt": earlier + 1, "spec": spec.model_dump_json()}
