"""For each request: an id, a log line, metrics, and a problem reply if all else fails."""

import asyncio
import re
import time
import uuid
from http import HTTPMethod

import structlog
from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import problem
from app.services.runtime.logs import log

_SAFE_REQUEST_ID = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_PROBES = ("/healthz", "/readyz", "/metrics")


class Observe:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        labels = ["method", "route"]
        self._requests = Counter(
            "bop_requests", "Requests.", [*labels, "status"], registry=registry
        )
        self._seconds = Histogram("bop_request_seconds", "Their time.", labels, registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        callers_id = Headers(scope=scope).get("x-request-id", "")
        request_id = callers_id if _SAFE_REQUEST_ID.fullmatch(callers_id) else uuid.uuid4().hex
        started, status = time.monotonic(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                headers["x-request-id"] = request_id
                headers["x-content-type-options"] = "nosniff"
                headers.setdefault("cache-control", "no-store")
            await send(message)

        with structlog.contextvars.bound_contextvars(request_id=request_id):
            try:
                await self._app(scope, receive, send_with_headers)
            except asyncio.CancelledError:  # `shutdown_seconds` have passed
                if status:
                    raise
                detail = "This process stopped before it could answer. Send the request again."
                await problem(503, "stopping", detail)(scope, receive, send_with_headers)
            except Exception as error:
                log.error("request_failed", exc_info=error)
                if status:
                    # The reply has begun. Breaking the connection tells the client it is cut short.
                    raise
                detail = f"The service has a fault. Give its operator the request id {request_id}."
                await problem(500, "internal_error", detail)(scope, receive, send_with_headers)
            finally:
                self._record(scope, status, time.monotonic() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Only the route's template is recorded, because the path and query hold users' text.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(method, route).observe(seconds)
        write_log = log.debug if route in _PROBES and status == 200 else log.info
        fields_from_route = scope.get("state", {})
        write_log(
            "request",
            method=method,
            route=route,
            status=status,
            ms=round(seconds * 1e3),
            **fields_from_route,
        )
