"""Routes that give an audit in other forms: its report, rollout and CSV, or beside another."""

from collections.abc import Hashable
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
from app.services import paging, reports
from app.services.audits import stored
from app.services.context import Context
from bop_audit.analysis.comparison import compare
from bop_audit.report.html import content_security_policy, render_html
from bop_audit.report.markdown import render_markdown
from bop_audit.rollouts import rollout_of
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
    request: Request, caller: Reader, audit_id: AuditId, query: Annotated[ReportQuery, Query()]
) -> Response:
    """A succeeded audit as one self-contained page, to read, print or pass on."""
    return await report_reply(request, caller.project, audit_id, query)


async def rendered(
    request: Request, project: str, view: reports.View, *audit_ids: str, **options: Hashable
) -> bytes:
    """A view of stored audits, from the cache if no review of them has been added since."""
    context: Context = request.app.state.context
    # Even a cached page is shown only to its project, and only until the audit is erased.
    audits = [
        await to_thread.run_sync(stored.get_succeeded, context, project, each) for each in audit_ids
    ]
    key = view, *audit_ids, *options.items(), *(hash(each.version_reviews) for each in audits)
    render = partial(reports.render, context, project, reports.audit_page, view, audit_ids, options)
    renderer: Renderer = request.app.state.renderer
    return await renderer.page(request, project, key, render)


async def report_reply(
    request: Request, project: str, audit_id: str, query: ReportQuery
) -> Response:
    view = render_html if query.format == "html" else render_markdown
    page = await rendered(request, project, view, audit_id, min_group_size=query.min_group_size)
    return page_reply(request, page, query.format)


def page_reply(request: Request, page: bytes, format: reports.ReportFormat) -> Response:
    parents = " ".join(request.app.state.context.settings.allowed_origins) or "'none'"
    headers = {
        "Content-Security-Policy": f"{content_security_policy()}; frame-ancestors {parents}",
        "Referrer-Policy": "no-referrer",
    }
    return Response(page, headers=headers, media_type=f"text/{format}")


@router.get("/{id}/rollout", response_model=Rollout, responses=documented(413))
async def get_rollout(request: Request, caller: Reader, audit_id: AuditId) -> Response:
    """Who gets which model, by the audit's decision: a small document for the serving side.

    While the version is rejected, nobody gets the personalized model.
    """
    document = await rendered(request, caller.project, rollout_of, audit_id)
    return Response(document, media_type="application/json")


@router.get("/{id}/compare/{other}", response_model=Comparison, responses=documented(413))
async def compare_audits(
    request: Request,
    caller: Reader,
    audit_id: AuditId,
    other: Annotated[str, Path(description="The other audit's id.")],
    query: Annotated[queries.PageQuery, Query()],
) -> Response:
    """Two succeeded audits side by side, changed findings first. No difference is tested."""
    page = {"start": paging.position(query), "limit": query.limit}
    document = await rendered(request, caller.project, compare, audit_id, other, **page)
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
