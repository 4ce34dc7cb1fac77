"""Routes that make, list, revoke and follow links to a report."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Body, Path, Query, Request, Response

from app.api.audits import AuditId
from app.api.auth import Reader, Service, Sharer, public_url
from app.api.bodies import JsonRoute
from app.api.problems import documented
from app.api.replies import json_reply
from app.api.reports import ReportQuery, report_reply
from app.queries import PageQuery
from app.services import links
from bop_audit.schemas.access import LinkPage, LinkRequest, NewLink

router = APIRouter(
    route_class=JsonRoute, prefix="/v1", tags=["Links"], responses=documented(404, 422, 503)
)


@router.post(
    "/audits/{id}/links",
    status_code=201,
    response_model=NewLink,
    responses=documented(400, 401, 403, 409, 413, 415),
)
def create_link(
    request: Request,
    context: Service,
    caller: Sharer,
    audit_id: AuditId,
    wanted: Annotated[LinkRequest, Body(default_factory=LinkRequest)],
) -> Response:
    """Make an address at which anyone can read this audit's report, with no key, for a time."""
    link = links.create_link(context, caller, audit_id, wanted, f"{public_url(request)}/v1/shared/")
    return json_reply(link, 201)


@router.get("/audits/{id}/links", response_model=LinkPage, responses=documented(401, 403))
def list_links(
    context: Service, caller: Reader, audit_id: AuditId, query: Annotated[PageQuery, Query()]
) -> Response:
    """An audit's links, newest first, without their addresses."""
    return json_reply(links.list_links(context, caller.project, audit_id, query))


@router.delete("/audits/{id}/links/{link}", status_code=204, responses=documented(401, 403))
def revoke_link(
    context: Service,
    caller: Sharer,
    audit_id: AuditId,
    link: Annotated[str, Path(description="The link's id.")],
) -> None:
    """Revoke a link, with effect from its next use."""
    links.revoke_link(context, caller.project, audit_id, link)


@router.get(
    "/shared/{token}",
    response_class=Response,
    responses={
        200: {
            "description": "The report.",
            "content": {"text/html": {"schema": {"type": "string"}}},
        },
        **documented(413),
    },
)
async def get_shared_report(
    request: Request,
    context: Service,
    token: Annotated[str, Path(description="The secret end of the link's `url`.")],
) -> Response:
    """The report that a link was made for. It needs no key, and ignores any query."""
    link = await to_thread.run_sync(links.link_with, context, token)
    request.state.link_id = link.id
    # Not even a higher size may be asked for: two reports together can give a hidden group away.
    query = ReportQuery(min_group_size=link.min_group_size)
    reply = await report_reply(request, link.project, link.audit_id, query)
    reply.headers["X-Robots-Tag"] = "noindex"
    return reply
