"""Routes for probes and monitoring."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from app.api.auth import Bearer
from app.api.probes import Probes
from app.api.problems import documented
from bop_audit.schemas.result_base import Section
from bop_audit.version import __version__

router = APIRouter(tags=["Operations"])


class Health(Section):
    """All is well."""

    status: Literal["ok"]
    """Always `ok`: anything else is a problem reply."""
    version: str
    """The service's version."""


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def health() -> Health:
    """The process is alive. It does not touch the database."""
    return Health(status="ok", version=__version__)


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", responses=documented(503))
async def readiness(request: Request) -> Health:
    """The database answers with this version's schema, and uploads can be written to disk."""
    probes: Probes = request.app.state.probes
    await probes.check_ready()
    return Health(status="ok", version=__version__)


@router.get("/metrics", response_class=PlainTextResponse, responses=documented(401, 403, 503))
async def metrics(request: Request, bearer: Bearer) -> Response:
    """Prometheus metrics: this process's requests, and the queue and jobs of all workers."""
    probes: Probes = request.app.state.probes
    text = await probes.metrics(request, bearer)
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")
