"""Routes that open monitors, add batches to them, and show, close and erase them."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Body, Path, Query, Request, Response
from pydantic import SkipValidation

from app.api.auth import Admin, Reader, Service, Writer
from app.api.bodies import JsonRoute
from app.api.intake import Intake
from app.api.openapi import BATCH
from app.api.problems import documented
from app.api.rendering import Renderer
from app.api.replies import json_reply
from app.api.reports import ExportQuery, page_reply
from app.queries import MonitorQuery, PageQuery
from app.services import documents, paging, reports
from app.services.context import Context
from app.services.monitors import batches, stored
from app.storage.schema import Row
from bop_audit.schemas.monitor import (
    BatchPage,
    Monitor,
    MonitorGroupPage,
    MonitorPage,
    MonitorTerms,
)

router = APIRouter(
    route_class=JsonRoute,
    prefix="/v1/monitors",
    tags=["Monitors"],
    responses=documented(401, 403, 422, 503),
)
_CHARACTERS = "up to 128 letters, digits and `._:@+=-`, starting with a letter or digit."
Name = Annotated[str, Path(description=f"The monitor's name: {_CHARACTERS}", examples=["triage-3"])]
BatchId = Annotated[
    str, Path(description=f"Your id for the batch: {_CHARACTERS}", examples=["2027-W09"])
]
# The spec can be validated only once its policy has completed it.
Terms = Annotated[
    SkipValidation[MonitorTerms],
    Body(examples=[{"spec": {"groups": ["sex"], "columns": {"count": "n"}}, "horizon": 100}]),
]


def _reply(monitor: Row, is_new: bool) -> Response:
    reply = json_reply(documents.monitor(monitor), 201 if is_new else 200)
    reply.headers["Location"] = f"/v1/monitors/{monitor.name}"
    return reply


@router.put(
    "/{name}",
    status_code=201,
    response_model=Monitor,
    responses={
        201: {"description": "The new monitor."},
        200: {"description": "It exists, with the same terms.", "model": Monitor},
        **documented(400, 404, 409, 413, 415),
    },
)
def open_monitor(context: Service, caller: Writer, name: Name, terms: Terms) -> Response:
    """Open a monitor, whose bounds and alarm stay valid however often you look."""
    return _reply(*stored.open_monitor(context, caller, name, terms))


@router.post(
    "/{name}/batches/{batch}",
    status_code=201,
    response_model=Monitor,
    responses={
        201: {"description": "The monitor, with the batch counted."},
        200: {"description": "This batch was counted before.", "model": Monitor},
        **documented(400, 404, 409, 413, 415),
    },
    openapi_extra={"requestBody": BATCH},
)
async def add_batch(
    request: Request, context: Service, caller: Writer, name: Name, batch: BatchId
) -> Response:
    """Count a batch of new cases. No row is stored, and sending it again adds nothing."""
    stored.check_name(batch, "batch's id")
    await to_thread.run_sync(stored.get_kept, context, caller.project, name)
    intake: Intake = request.app.state.intake
    add = partial(batches.add_batch, context, caller, name, batch)
    async with intake.slot(caller.project):
        return _reply(*await intake.read(request, add, with_spec=False))


@router.get("", response_model=MonitorPage)
def list_monitors(
    context: Service, caller: Reader, query: Annotated[MonitorQuery, Query()]
) -> Response:
    """Your project's monitors, newest first."""
    return json_reply(stored.list_monitors(context, caller.project, query))


@router.get("/{name}", response_model=Monitor, responses=documented(404))
def get_monitor(context: Service, caller: Reader, name: Name) -> Response:
    """What all of a monitor's batches show so far."""
    return json_reply(documents.monitor(stored.get_monitor(context, caller.project, name)))


@router.get("/{name}/batches", response_model=BatchPage, responses=documented(404))
def list_batches(
    context: Service, caller: Reader, name: Name, query: Annotated[PageQuery, Query()]
) -> Response:
    """The batches that were counted, newest first, each with the verdict after it."""
    return json_reply(stored.list_batches(context, caller.project, name, query))


@router.get("/{name}/groups", response_model=MonitorGroupPage, responses=documented(404, 413))
async def list_monitor_groups(
    request: Request,
    caller: Reader,
    name: Name,
    query: Annotated[PageQuery, Query()],
) -> Response:
    """Every group of a monitor, in order of first appearance."""
    window = paging.position(query), query.limit
    page = await rendered_monitor(
        request, caller.project, reports.monitor_groups_page, name, *window
    )
    return Response(page, media_type="application/json")


@router.get(
    "/{name}/report",
    response_class=Response,
    responses={
        200: {
            "description": "The report.",
            "content": {"text/html": {"schema": {"type": "string"}}},
        },
        **documented(404, 413),
    },
)
async def get_monitor_report(
    request: Request,
    caller: Reader,
    name: Name,
    query: Annotated[ExportQuery, Query()],
) -> Response:
    """One self-contained page, with each group's gain and bounds over time."""
    size = query.min_group_size
    page = await rendered_monitor(request, caller.project, reports.monitor_page, name, size)
    return page_reply(request, page, "html")


async def rendered_monitor(
    request: Request, project: str, page: Callable[..., str], name: str, *options: int
) -> bytes:
    """A cached page is shown only until the monitor changes, and so gets a new hash."""
    context: Context = request.app.state.context
    monitor = await to_thread.run_sync(stored.get_kept, context, project, name)
    render = partial(reports.render, context, project, page, name, *options)
    renderer: Renderer = request.app.state.renderer
    return await renderer.page(request, project, (monitor.record_hash, page, options), render)


@router.post("/{name}/close", response_model=Monitor, responses=documented(404))
def close_monitor(context: Service, caller: Writer, name: Name) -> Response:
    """Take no more batches, for good. The verdict, history and report stay."""
    return json_reply(documents.monitor(stored.close_monitor(context, caller, name)))


@router.delete("/{name}", status_code=204, responses=documented(404))
def erase_monitor(context: Service, caller: Admin, name: Name) -> None:
    """Erase a monitor's batches and figures. Its record stays, with `erased_at`."""
    stored.erase_monitor(context, caller, name)
