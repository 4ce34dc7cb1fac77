"""Routes that give an audit in other forms: its report, rollout and CSV, or beside another."""

from functools import partial
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from app import queries
from app.api.audits import AuditId
from app.api.auth import Reader, Service
from app.api.problems import documented
from app.api.rendering import Renderer
from app.services import documents
from app.services.audits import reports, stored
from bop_audit.report.html import content_security_policy
from bop_audit.schemas.comparison import Comparison
from bop_audit.schemas.rollout import Rollout

router = APIRouter(
    prefix="/v1/audits", tags=["Reports"], responses=documented(401, 403, 404, 409, 422, 503)
)
_TEXT = {"schema": {"type": "string"}}


class ExportQuery(queries.Query):
    min_group_size: int = Field(0, ge=0, le=2**53)
    """Hide the names and figures of groups with fewer rows than this, for wider circulation."""


class ReportQuery(ExportQuery):
    format: reports.ReportFormat = "html"
    """`html` is the whole report. `markdown` is short, for a pull request or a model card."""


@router.get(
    "/{id}/report",
    response_class=Response,
    responses={
        200: {
            "description": "The report.",
            "content": {"text/html": _TEXT, "text/markdown": _TEXT},
        },
        **documented(413),
    },
)
async def get_report(
    request: Request,
    context: Service,
    caller: Reader,
    audit_id: AuditId,
    query: Annotated[ReportQuery, Query()],
) -> Response:
    """A succeeded audit as one self-contained page, to read, print or pass on."""
    return await report_reply(request, context, caller.project, audit_id, query)


async def report_reply(
    request: Request, context: Service, project: str, audit_id: str, query: ReportQuery
) -> Response:
    # Even a page that is kept is shown only to its project, and only until the audit is erased.
    audit = await to_thread.run_sync(stored.get_succeeded, context, project, audit_id)
    render = partial(reports.render_report, context, project, audit_id, **query.model_dump())
    key = audit_id, query.model_dump_json(), hash(audit.version_reviews)
    renderer: Renderer = request.app.state.renderer
    return page_reply(await renderer.page(request, project, key, render), query.format)


def page_reply(page: bytes, format: reports.ReportFormat) -> Response:
    headers = {
        "Content-Security-Policy": f"{content_security_policy()}; frame-ancestors 'none'",
        "Referrer-Policy": "no-referrer",
    }
    return Response(page, headers=headers, media_type=f"text/{format}")


@router.get("/{id}/rollout", response_model=Rollout, responses=documented(413))
async def get_rollout(
    request: Request, context: Service, caller: Reader, audit_id: AuditId
) -> Response:
    """Who gets which model, by the audit's decision: a small document for the serving side.

    While the version is rejected, nobody gets the personalized model.
    """
    document = await rollout_document(request, context, caller.project, audit_id)
    return Response(document, media_type="application/json")


async def rollout_document(
    request: Request, context: Service, project: str, audit_id: str
) -> bytes:
    audit = await to_thread.run_sync(stored.get_succeeded, context, project, audit_id)
    render = partial(reports.render_rollout, context, project, audit_id)
    key = audit_id, "rollout", hash(audit.version_reviews)
    renderer: Renderer = request.app.state.renderer
    return await renderer.page(request, project, key, render)


@router.get("/{id}/compare/{other}", response_model=Comparison, responses=documented(413))
async def compare_audits(
    request: Request,
    context: Service,
    caller: Reader,
    audit_id: AuditId,
    other: Annotated[str, Path(description="The other audit's id.")],
    query: Annotated[queries.PageQuery, Query()],
) -> Response:
    """Two succeeded audits side by side, changed findings first. No difference is tested."""
    for each in (audit_id, other):
        await to_thread.run_sync(stored.get_succeeded, context, caller.project, each)
    wanted = audit_id, other, documents.position_in(query.cursor), query.limit
    render = partial(reports.render_comparison, context, caller.project, *wanted)
    renderer: Renderer = request.app.state.renderer
    document = await renderer.page(request, caller.project, wanted, render)
    return Response(document, media_type="application/json")


@router.get(
    "/{id}/groups.csv",
    response_class=Response,
    responses={200: {"description": "A line for each group.", "content": {"text/csv": _TEXT}}},
)
def export_groups(
    request: Request,
    context: Service,
    caller: Reader,
    audit_id: AuditId,
    query: Annotated[ExportQuery, Query()],
) -> Response:
    """Every group, lowest gain first. Text that looks like a formula gets a leading apostrophe."""
    chunks = reports.export_groups(context, caller.project, audit_id, **query.model_dump())
    renderer: Renderer = request.app.state.renderer
    return StreamingResponse(
        renderer.stream(caller.project, chunks),
        headers={"Content-Disposition": f'attachment; filename="{audit_id}-groups.csv"'},
        media_type="text/csv",
    )
