"""Routes for probes and monitoring."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from app.api.auth import Reader, Service
from app.api.problems import documented
from app.services.runtime.health import check_ready
from bop_audit.errors import Forbidden
from bop_audit.schemas.result_base import Section
from bop_audit.version import __version__

router = APIRouter(tags=["Operations"])


class Health(Section):
    """All is well."""

    status: Literal["ok"]
    """Always `ok`: anything else is a problem reply."""
    version: str
    """The service's version."""


@router.get("/healthz")
async def health() -> Health:
    """The process is alive. It does not touch the database."""
    return Health(status="ok", version=__version__)


@router.get("/readyz", responses=documented(503))
def readiness(context: Service) -> Health:
    """The database answers, and has this version's schema."""
    check_ready(context)
    return Health(status="ok", version=__version__)


@router.get("/metrics", response_class=PlainTextResponse, responses=documented(401, 403, 503))
def metrics(request: Request, context: Service, caller: Reader) -> Response:
    """Prometheus metrics: this process's requests, and the queue and jobs of all workers."""
    projects = context.settings.metrics_projects
    if projects is not None and caller.project not in projects:
        raise Forbidden(
            "metrics_forbidden",
            "The metrics count over all projects, so they need a key of a project that the "
            "operator has listed in `metrics_projects`.",
        )
    text = generate_latest(request.app.state.registry)
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")
