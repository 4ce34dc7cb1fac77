"""The client: a method for each route that a portal or a pipeline needs."""

import json
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from datetime import datetime
from functools import partial
from typing import Any, Literal, Self, Unpack

import httpx

from bop_audit.client.connection import Connection, audit_path, parse, segment
from bop_audit.client.monitors import MonitorRoutes
from bop_audit.client.refusals import report_refusal, reporting_refusals
from bop_audit.client.reviews import ReviewRoutes
from bop_audit.client.uploads import Send, files_to_send, whole_spec
from bop_audit.errors import Conflict, TooLarge, Unavailable
from bop_audit.keywords import SpecKeywords, spec_document, takes_spec_keywords
from bop_audit.library import Tally, source_and_spec
from bop_audit.results import Audit, with_groups
from bop_audit.rollouts import Rollout
from bop_audit.schemas import audit as replies
from bop_audit.schemas.delivery import Delivery
from bop_audit.schemas.policy import Policy, PolicyList
from bop_audit.schemas.registry import Check
from bop_audit.schemas.result_decision import Slice
from bop_audit.schemas.result_groups import GroupResult
from bop_audit.tables.local import local_limits
from bop_audit.tables.parts import Parts
from bop_audit.tables.table import Progress

_LONGEST_WAIT_SECONDS = 20


class Client(MonitorRoutes, ReviewRoutes):
    """A bop-audit service.

    `key` is an API key; by default, the variable `BOP_API_KEY`. Each call retries passing failures
    for up to `timeout` seconds. A refusal raises `AuditError`, with the reply's code and detail.
    """

    def __init__(self, url: str, key: str | None = None, *, timeout: float = 900) -> None:
        key = os.environ.get("BOP_API_KEY") if key is None else key
        self._connection = Connection(str(url), key, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @takes_spec_keywords
    def audit(
        self,
        table: Any,
        *,
        generic: Any = None,
        personalized: Any = None,
        send: Send = "tally",
        wait: bool = True,
        idempotency_key: str | None = None,
        input_limits: Mapping[str, int] | None = None,
        progress: Progress | None = None,
        **spec: Unpack[SpecKeywords],
    ) -> Audit:
        """Audit a table on the service, which keeps the result on its record.

        The tables are anything that `bop_audit.audit` takes. They are joined and tallied here, so
        no row leaves this machine, unless `send` is "rows". The call returns once there is a
        result, or with `wait=False` as soon as the audit is stored. Its retries share one
        `idempotency_key`; give your own to make a rerun of the whole program safe too. `progress`
        is called with the share of the table read so far.
        """
        return self.submit(
            table,
            spec,
            generic=generic,
            personalized=personalized,
            send=send,
            wait=wait,
            idempotency_key=idempotency_key,
            input_limits=input_limits,
            progress=progress,
        )

    def submit(
        self,
        table: Any,
        spec: Mapping[str, Any],
        *,
        generic: Any = None,
        personalized: Any = None,
        send: Send = "tally",
        wait: bool = True,
        idempotency_key: str | None = None,
        input_limits: Mapping[str, int] | None = None,
        progress: Progress | None = None,
    ) -> Audit:
        """Like `audit`, for a spec that is one mapping, such as a JSON file's."""
        limits = local_limits(input_limits)
        with ExitStack() as opened:
            with self.reporting_refusals(spec):
                parts, document = source_and_spec(Parts(table, generic, personalized), spec, limits)
                get_spec = partial(whole_spec, self._connection, document)
                files = opened.enter_context(files_to_send(parts, get_spec, send, limits, progress))
            form = {name: ("table", file) for name, file in files.items()}
            try:
                return self._post(
                    wait, idempotency_key, data={"spec": json.dumps(document)}, files=form
                )
            except TooLarge as error:  # the service stopped reading before it knew the version
                report_refusal(self._connection, document, error)
                raise

    def reporting_refusals(self, spec: Mapping[str, Any]) -> AbstractContextManager[None]:
        """A block for reading the table of the model version in `spec`, as with `make_tally`.

        If the table is refused in it, that version's gate closes until a later audit. `audit` and
        `submit` do this by themselves.
        """
        return reporting_refusals(self._connection, spec)

    @takes_spec_keywords
    def audit_source(
        self,
        url: str,
        spec: Mapping[str, Any] | None = None,
        *,
        wait: bool = True,
        idempotency_key: str | None = None,
        **members: Unpack[SpecKeywords],
    ) -> Audit:
        """Like `audit`, for a table that the service reads from one of its object stores.

        `url` is such as "s3://bucket/holdout.parquet". Keywords override the members of `spec`.
        """
        body = spec_document({**(spec or {}), **members}) | {"source": {"url": url}}
        return self._post(wait, idempotency_key, json=body)

    def _post(self, wait: bool, idempotency_key: str | None, **body: Any) -> Audit:
        deadline = self._connection.deadline()
        headers = {
            "Idempotency-Key": idempotency_key or str(uuid.uuid4()),
            "Prefer": _wait_until(deadline) if wait else "respond-async",
        }
        reply = self._connection.request(
            "POST", "/v1/audits", deadline=deadline, headers=headers, **body
        )
        audit = self._audit_in(reply)
        return self._finished(audit, deadline) if wait else audit

    def get(self, audit_id: str) -> Audit:
        """An audit as it stands now."""
        return self._audit_in(self._connection.request("GET", audit_path(audit_id)))

    def wait(self, audit_id: str) -> Audit:
        """An audit, once it has a result. One that ends without a result raises `AuditError`."""
        return self._finished(self.get(audit_id), self._connection.deadline())

    def audits(
        self,
        *,
        model: str | None = None,
        model_version: str | int | None = None,
        policy: str | None = None,
        status: str | None = None,
        verdict: str | None = None,
        created_after: datetime | str | None = None,
        created_before: datetime | str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Iterator[replies.ListedAudit]:
        """The project's audits that match, newest first, without their heavy sections."""
        filters = {
            "model": model,
            "model_version": model_version,
            "policy": policy,
            "status": status,
            "verdict": verdict,
            "created_after": created_after,
            "created_before": created_before,
            **{f"metadata.{key}": value for key, value in (metadata or {}).items()},
        }
        items = self._connection.items("/v1/audits", filters)
        return (parse(replies.ListedAudit, item) for item in items)

    def groups(self, audit_id: str, *, finding: str | None = None) -> Iterator[GroupResult]:
        """Every group of an audit, or those with one finding, lowest gain first."""
        items = self._connection.items(audit_path(audit_id, "groups"), {"finding": finding})
        return (parse(GroupResult, item) for item in items)

    def slices(self, audit_id: str, *, finding: str | None = None) -> Iterator[Slice]:
        """Every slice of an audit, or those with one finding, violated ones first."""
        items = self._connection.items(audit_path(audit_id, "slices"), {"finding": finding})
        return (parse(Slice, item) for item in items)

    def rollout(self, audit_id: str) -> Rollout:
        """Who gets which model, by an audit's decision."""
        return parse(Rollout, self._connection.request("GET", audit_path(audit_id, "rollout")))

    def report(
        self,
        audit_id: str,
        *,
        format: Literal["html", "markdown", "csv"] = "html",
        min_group_size: int = 0,
    ) -> str:
        """The report as the service renders it. `min_group_size` hides smaller groups."""
        part, query = ("groups.csv", {}) if format == "csv" else ("report", {"format": format})
        params = {**query, "min_group_size": min_group_size}
        return self._connection.request("GET", audit_path(audit_id, part), params=params).text

    def tally(self, audit_id: str) -> Tally:
        """An audit's stored tally, to audit again or add to others."""
        return Tally.from_bytes(
            self._connection.request("GET", audit_path(audit_id, "tally")).content
        )

    def cancel(self, audit_id: str) -> Audit:
        """Stop an audit that is queued or running."""
        return self._audit_in(self._connection.request("POST", audit_path(audit_id, "cancel")))

    def erase(self, audit_id: str) -> None:
        """Erase a finished audit's tally and result, leaving its record. It needs an admin key."""
        self._connection.request("DELETE", audit_path(audit_id))

    def policies(self) -> list[Policy]:
        """The policies that the project may use."""
        return parse(PolicyList, self._connection.request("GET", "/v1/policies")).items

    def deliveries(
        self, *, audit_id: str | None = None, monitor: str | None = None, status: str | None = None
    ) -> Iterator[Delivery]:
        """The project's outgoing webhook events, newest first."""
        filters = {"audit_id": audit_id, "monitor": monitor, "status": status}
        items = self._connection.items("/v1/webhooks/deliveries", filters)
        return (parse(Delivery, item) for item in items)

    def resend(self, delivery_id: str) -> Delivery:
        """Send a webhook event again, under the same id."""
        path = f"/v1/webhooks/deliveries/{segment(delivery_id)}/resend"
        return parse(Delivery, self._connection.request("POST", path))

    def check_version(self, registry: str, model: str, model_version: str | int) -> Check:
        """Ask for an audit of a version in an MLflow registry that the operator has configured."""
        body = {"model": model, "model_version": model_version}
        reply = self._connection.request("POST", _checks(registry), repeatable=False, json=body)
        return parse(Check, reply)

    def checks(
        self, registry: str, *, model: str | None = None, model_version: str | int | None = None
    ) -> Iterator[Check]:
        """What became of a registry's versions, newest first."""
        filters = {"model": model, "model_version": model_version}
        return (parse(Check, item) for item in self._connection.items(_checks(registry), filters))

    def _audit_in(self, reply: httpx.Response) -> Audit:
        audit = parse(replies.Audit, reply)
        slices = partial(self._connection.items, audit_path(audit.id, "slices"), {})
        return with_groups(audit, partial(_all_groups, self._connection, audit), slices)

    def _finished(self, audit: Audit, deadline: float) -> Audit:
        while audit.status in replies.UNFINISHED:
            if time.monotonic() >= deadline:
                raise Unavailable(
                    "timeout",
                    f"The audit {audit.id} is stored, but still {audit.status}. Check that a "
                    "worker is running, or raise the timeout.",
                )
            time.sleep(0.1)
            headers = {"Prefer": _wait_until(deadline)}
            reply = self._connection.request(
                "GET", audit_path(audit.id), deadline=deadline, headers=headers
            )
            audit = self._audit_in(reply)
        if audit.result is None:
            code = audit.error.code if audit.error else "no_result"
            cause = audit.error.detail if audit.error else "It was cancelled or erased."
            raise Conflict(code, f"The audit {audit.id} has no result. {cause}")
        return audit


def _all_groups(connection: Connection, audit: replies.Audit) -> Iterator[dict[str, Any]]:
    assert audit.result is not None
    if len(audit.result.groups) == audit.result.data.groups:
        return (group.model_dump() for group in audit.result.groups)
    return connection.items(audit_path(audit.id, "groups"), {})


def _wait_until(deadline: float) -> str:
    return f"wait={max(int(min(_LONGEST_WAIT_SECONDS, deadline - time.monotonic())), 0)}"


def _checks(registry: str) -> str:
    return f"/v1/integrations/mlflow/{segment(registry)}/audits"
