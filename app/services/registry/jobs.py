"""Move a model's open checks through `queued`, `waiting` and `auditing` to a final status.

Each step can be repeated, since a worker may die between a call to MLflow and its own commit.
"""

import uuid
from dataclasses import dataclass
from typing import Any

import httpx
import orjson
import sqlalchemy as sa

from app.config.registry import Registry
from app.integrations import mlflow_client
from app.integrations.mlflow_client import RefusedForGood, RefusedForNow, Version
from app.services import documents
from app.services.audits import stored
from app.services.audits.submission import Submission, insert_audit
from app.services.context import Context
from app.services.keys import Caller, Role
from app.services.registry import aliases, renames, tags
from app.services.registry.checks import auditing_checks, covers
from app.services.registry.submission import FOLDER, fetch_submission
from app.services.runtime import leases
from app.services.runtime.logs import log
from app.storage import jobs, registry_checks, schema
from app.storage.jobs import Lease
from app.storage.schema import Row
from bop_audit.errors import AuditError, NotFound, Unavailable
from bop_audit.schemas.audit import UNFINISHED, Audit
from bop_audit.schemas.registry import ALIAS_ONLY, OPEN, SUBMITTER_PREFIX

_RETRY_SECONDS = 24 * 3600
_LONGEST_PAUSE_SECONDS = 30


def _open_checks(context: Context, lease: Lease) -> list[Row]:
    with context.database.read() as connection:
        return _read_open_checks(connection, lease)


def _read_open_checks(connection: sa.Connection, lease: Lease) -> list[Row]:
    registry, model = orjson.loads(lease.subject)
    is_open = schema.registry_checks.c.status.in_(OPEN)
    return registry_checks.of_registry(connection, registry, is_open, model=model)


def _save(context: Context, lease: Lease, check: Row, status: str, **values: Any) -> None:
    with leases.holding(context, lease) as connection:
        registry_checks.update(connection, check, status=status, **{"detail": None, **values})


def _reschedule(context: Context, lease: Lease) -> None:
    with leases.holding(context, lease) as connection:
        # The job's row is locked, so no check can be added between the look and the removal.
        if unfinished := _read_open_checks(connection, lease):
            # MLflow sends no event for an upload, so poll for it. The pause is a fifth of the
            # youngest check's age, which makes looks frequent at first and rarer later.
            youngest_seconds = min(check.age_ms for check in unfinished) / 1000
            pause = max(youngest_seconds / 5, context.settings.poll_seconds)
            jobs.postpone(
                connection, lease, min(pause, _LONGEST_PAUSE_SECONDS), leased=False, tries=0
            )
        else:
            jobs.complete(connection, lease)


def advance_checks(context: Context, lease: Lease) -> None:
    registry = context.settings.mlflow.get(orjson.loads(lease.subject)[0])
    if registry is None:
        _fail_all(context, lease, "The registry is no longer in the operator's settings.")
        return
    for workspace in {check.workspace for check in _open_checks(context, lease)}:
        with mlflow_client.connect(registry, workspace) as client:
            steps = _Steps(context, lease, registry, client)
            # Queued checks come first, because they remove any verdict that a copied version has
            # inherited, and that must not wait for a download.
            for status in ("queued", "waiting", "auditing"):
                for check in _open_checks(context, lease):
                    if (check.workspace, check.status) == (workspace, status):
                        steps.take(check)
    _reschedule(context, lease)


def fail_checks(context: Context, lease: Lease) -> None:
    _fail_all(context, lease, "The worker broke off too often. Its log has the cause.")


def _fail_all(context: Context, lease: Lease, detail: str) -> None:
    for check in _open_checks(context, lease):
        _fail(context, lease, check, detail)
    _reschedule(context, lease)


def _fail(context: Context, lease: Lease, check: Row, detail: str) -> None:
    if check.cause not in ALIAS_ONLY:  # then the version's tags are about its audit, which stands
        leases.check(context, lease)
        _tag_failure(context, check, detail)
    _save(context, lease, check, "failed", detail=detail)


def _tag_failure(context: Context, check: Row, detail: str) -> None:
    try:
        registry = context.settings.mlflow[check.registry]
        with mlflow_client.connect(registry, check.workspace) as client:
            version = mlflow_client.get_version(client, check.model, check.version)
            tags.mark(client, version, "failed", detail)
            aliases.withdraw(context, registry, client, check, closing=check.audit_id is None)
    except Exception as error:  # the check fails anyway, and must not be retried
        log.warning("failure_not_tagged", check_id=check.id, exc_info=error)


@dataclass(frozen=True)
class _Steps:
    context: Context
    lease: Lease
    registry: Registry
    client: httpx.Client

    def take(self, check: Row) -> None:
        step = {"queued": self._begin, "waiting": self._fetch, "auditing": self._publish}
        try:
            version = renames.locate(self.client, check)
            renames.follow(self.context, self.client, check.registry, version)
            if version.name != check.model:
                return  # the check has moved to the job of the model's new name
            if check.cause in ALIAS_ONLY:
                self._follow_gate(check, version)
            elif self._is_redundant(check, version):
                self._save(check, "skipped", detail="Another check covers this version.")
                self._give(check, version)  # while it was queued, it held the gate closed
            else:
                step[check.status](check, version)
        except NotFound:
            self._save(check, "not_found", detail="MLflow has no such version.")
        except Unavailable as error:
            log.warning("check_delayed", check_id=check.id, exc_info=error)
            if self._is_lasting(check, error):
                _fail(self.context, self.lease, check, error.detail)
            else:
                self._save(check, check.status, detail=error.detail)

    def _is_lasting(self, check: Row, error: Unavailable) -> bool:
        overdue_seconds: float = check.age_ms / 1000 - self.registry.upload_wait_seconds
        # After a long outage every check is overdue, so one such answer is not yet enough.
        repeated = isinstance(error, RefusedForNow) and error.detail == check.detail
        grace_seconds = 0 if repeated else _RETRY_SECONDS
        return isinstance(error, RefusedForGood) or overdue_seconds > grace_seconds

    def _save(self, check: Row, status: str, **values: Any) -> None:
        _save(self.context, self.lease, check, status, **values)

    def _is_redundant(self, check: Row, version: Version) -> bool:
        """Whether another check covers this version, so that this one can be skipped."""
        if check.version_created_at not in (None, version.created_at):
            return True  # the model was deleted, and a new version has taken this number
        checks = auditing_checks(self.context, check.registry, version)
        if check.status == "queued" and check.cause != "request":
            return covers(checks, version)  # an event and a sweep both found it
        return covers([other for other in checks if other.serial > check.serial], version)

    def _withdraw(self, check: Row, *, closing: bool = False) -> str | None:
        return aliases.withdraw(self.context, self.registry, self.client, check, closing=closing)

    def _give(self, check: Row, version: Version) -> str | None:
        return aliases.give(self.context, self.registry, self.client, check, version)

    def _follow_gate(self, check: Row, version: Version) -> None:
        self._save(check, check.status)  # raises if the lease is lost
        own = aliases.latest_audited(self.context, check).get(check.version)
        # Asked first, so that an audit which finishes meanwhile gets another look.
        must_wait = own and aliases.ask_gate(self.context, own).code == "unfinished"
        problem = self._withdraw(check) or self._give(check, version)
        if problem or not must_wait:
            self._save(check, "failed" if problem else "succeeded", detail=problem)

    def _begin(self, check: Row, version: Version) -> None:
        tags.mark(self.client, version, "pending")
        self._save(check, "waiting", version_created_at=version.created_at)

    def _end(self, check: Row, version: Version, status: str, detail: str) -> None:
        if problem := self._withdraw(check, closing=check.audit_id is None):
            detail = f"{problem} {detail}"
        tags.mark(self.client, version, status, detail)
        self._save(check, status, detail=detail)

    def _fetch(self, check: Row, version: Version) -> None:
        if (self.registry.baseline or self.registry.allowed_baselines) and any(
            (other.workspace, other.status) == (check.workspace, "auditing")
            for other in _open_checks(self.context, self.lease)
        ):
            return  # that version may be about to become the baseline
        try:
            submission = fetch_submission(
                self.context.settings, self.registry, self.client, version
            )
            if submission:
                self._submit(check, submission)
                return
        except Unavailable:
            raise
        except NotFound:
            pass  # a file was listed and is gone
        except AuditError as error:
            self._end(check, version, "invalid", error.detail)
            return
        if check.age_ms / 1000 >= self.registry.upload_wait_seconds:
            detail = (
                f"The version has no {FOLDER}/spec.json with a table beside it. Log both among the "
                f"model's files, or among its run's if the model has no {FOLDER} folder. Then ask "
                "for the version's audit again."
            )
            self._end(check, version, "no_data", detail)

    def _submit(self, check: Row, submission: Submission) -> None:
        audit_id = str(uuid.uuid4())
        caller = Caller(check.project, Role.WRITE, SUBMITTER_PREFIX + check.registry)
        with leases.holding(self.context, self.lease) as connection:
            insert_audit(self.context.settings, connection, caller, submission, audit_id)
            registry_checks.update(
                connection, check, status="auditing", audit_id=audit_id, detail=None
            )
        self.context.audit_queued.release()

    def _publish(self, check: Row, version: Version) -> None:
        row = stored.get_audit(self.context, check.project, check.audit_id)
        audit = Audit.model_validate_json(documents.whole_audit(row))
        if audit.status in UNFINISHED:
            return
        # MLflow cannot refuse a worker that has lost its lease. Saving raises `LeaseLost` for such
        # a worker, so it is done just before the alias or the tags are written.
        self._save(check, "auditing")
        if audit.result is None:
            ending = "erased" if audit.erased_at else audit.status
            self._end(check, version, "failed", f"The audit {audit.id} has no result: {ending}.")
            return
        problem = self._withdraw(check)
        report = tags.upload_report(self.context, self.client, version, audit)
        self._save(check, "auditing")
        tags.write_answer(self.client, version, audit, report)
        problem = problem or self._give(check, version)
        status = "failed" if problem else "succeeded"
        tags.finish(self.client, version, status, problem)
        self._save(check, status, detail=problem)
