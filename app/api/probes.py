"""Answer probes and scrapes with threads and connections of their own, which no work can fill."""

import copy
import hashlib
import time

from anyio import CapacityLimiter, to_thread
from fastapi import Request
from prometheus_client import CollectorRegistry, generate_latest

from app.api.auth import Bearer, comes_from_this_machine, identify
from app.services.context import Context
from app.services.keys import Role
from app.services.runtime import health
from bop_audit.errors import AuditError, Forbidden, Unavailable

_TRUSTED_FOR_SECONDS = 600


class Probes:
    def __init__(self, context: Context, registry: CollectorRegistry) -> None:
        self._context = copy.copy(context)
        self._context.database = context.database.for_probes()
        self._registry = registry
        self._threads = CapacityLimiter(4)
        self._last_scrapes: dict[bytes, float] = {}  # by the hash of the key that was accepted

    async def check_ready(self) -> None:
        await to_thread.run_sync(health.check_ready, self._context, limiter=self._threads)

    async def metrics(self, request: Request, bearer: Bearer) -> bytes:
        return await to_thread.run_sync(self._metrics, request, bearer, limiter=self._threads)

    def _metrics(self, request: Request, bearer: Bearer) -> bytes:
        scraper = hashlib.sha256(bearer.credentials.encode() if bearer else b"").digest()
        try:
            project = self._require_access(request, bearer)
        except Unavailable:
            # No key can be checked while the database is away, which is when metrics matter most.
            last = self._last_scrapes.get(scraper)
            is_recent = last is not None and time.monotonic() - last < _TRUSTED_FOR_SECONDS
            if not (is_recent and (bearer or comes_from_this_machine(request))):
                raise
            shared = health.SharedMetrics(None)
        except AuditError:
            if bearer or comes_from_this_machine(request):  # a stranger must not shut out a local
                self._last_scrapes.pop(scraper, None)
            raise
        else:
            shared = health.SharedMetrics(self._context.database, project)
        self._last_scrapes[scraper] = time.monotonic()
        return generate_latest(self._registry) + generate_latest(shared)

    def _require_access(self, request: Request, bearer: Bearer) -> str | None:
        """The caller's project, or None if the operator lets it see the counts of all."""
        caller = identify(request, self._context, bearer, Role.READ)
        projects = self._context.settings.metrics_projects
        if projects is not None and caller.project not in projects:
            raise Forbidden(
                "metrics_forbidden",
                "The metrics count over all projects, so they need a key of a project that the "
                "operator has listed in `metrics_projects`.",
            )
        return caller.project if projects is None else None
