"""Routes for MLflow's registry."""

import time
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Body, Path, Query, Request, Response
from pydantic import SkipValidation

from app.api.auth import Reader, Service, Writer
from app.api.bodies import JsonRoute
from app.api.problems import documented
from app.api.replies import json_reply
from app.integrations.mlflow_events import check_headers
from app.queries import CheckQuery
from app.services.registry import checks
from bop_audit.schemas.registry import Check, CheckPage, CheckRequest, Receipt

router = APIRouter(
    route_class=JsonRoute,
    prefix="/v1/integrations/mlflow/{name}",
    tags=["MLflow"],
    responses=documented(401, 404, 422, 503),
)
Name = Annotated[str, Path(description="The registry's name in the operator's settings.")]
_EVENT = {"schema": {"type": "object", "description": "An event, as MLflow sends it."}}


@router.post(
    "/events",
    responses=documented(400, 413),
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": _EVENT}}},
)
async def receive_mlflow_event(request: Request, context: Service, name: Name) -> Receipt:
    """The address for MLflow's webhook. It needs no key: the `X-MLflow-*` headers sign it."""
    check_headers(request.headers, time.time())
    body = await request.body()  # the signature is of these very bytes
    return await to_thread.run_sync(checks.receive_event, context, name, request.headers, body)


@router.post(
    "/audits",
    status_code=202,
    response_model=Check,
    responses=documented(400, 403, 413, 415),
)
def request_mlflow_check(
    context: Service,
    caller: Writer,
    name: Name,
    wanted: Annotated[SkipValidation[CheckRequest], Body()],
) -> Response:
    """Audit a version now, or again, and write the answer on it. `Location` shows the progress."""
    check = checks.request_check(context, caller.project, name, wanted)
    reply = json_reply(check, 202)
    reply.headers["Location"] = f"/v1/integrations/mlflow/{name}/audits/{check['id']}"
    return reply


@router.get("/audits", response_model=CheckPage, responses=documented(403))
def list_mlflow_checks(
    context: Service, caller: Reader, name: Name, query: Annotated[CheckQuery, Query()]
) -> Response:
    """What became of the registry's versions, newest first."""
    return json_reply(checks.list_checks(context, caller.project, name, query))


@router.get("/audits/{id}", response_model=Check, responses=documented(403))
def get_mlflow_check(
    context: Service,
    caller: Reader,
    name: Name,
    check_id: Annotated[str, Path(alias="id", description="The check's id.")],
) -> Response:
    """One check, with its audit's id once it has one."""
    return json_reply(checks.get_check(context, caller.project, name, check_id))
