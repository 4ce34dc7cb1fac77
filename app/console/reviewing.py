"""An audit's page: its report, with signing off, sharing and downloads beside it."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

import orjson
from anyio import to_thread
from fastapi import Request, Response
from markupsafe import Markup

from app.api.auth import Service, public_url
from app.api.reports import rendered
from app.api.waiting import audit_within
from app.console.browsing import gate_for
from app.console.pages import Form, Visitor, go_to, http_status, page, page_router, parsed, plain
from app.queries import PageQuery
from app.services import documents, links, people
from app.services.audits import stored
from app.services.context import Context
from app.services.keys import Caller, Role
from app.services.releases import reviews
from bop_audit.errors import AuditError
from bop_audit.report.html import render_inside
from bop_audit.schemas.access import LinkRequest
from bop_audit.schemas.review import ReviewRequest
from bop_audit.schemas.spec import Spec

router = page_router()
_WAIT_SECONDS = 3


def as_code(request: Request, spec: Mapping[str, Any]) -> dict[str, str]:
    """The same request for a shell and for Python."""
    url, text = public_url(request), shlex.quote(f"spec={json.dumps(spec)}")
    keywords = "".join(f"    {name}={value!r},\n" for name, value in spec.items())
    return {
        "curl": f"curl {shlex.quote(url)}/v1/audits -F file=@table.csv \\\n  --form-string {text}",
        "Python": f'bop_audit.Client({url!r}).audit(\n    "table.csv",\n{keywords})',
    }


def _facts(request: Request, context: Context, caller: Caller, audit_id: str) -> dict[str, Any]:
    audit = orjson.loads(documents.whole_audit(stored.get_audit(context, caller.project, audit_id)))
    signed = [*audit["reviews"], *audit["rejections"]]
    shared = (
        links.list_links(context, caller.project, audit_id, PageQuery(limit=20))["items"]
        if caller.may(caller.sharing_role) and audit["result"]
        else []
    )
    return {
        "audit": audit,
        "gate": gate_for(context, caller.project, audit),
        "names": people.names_of(context, [each["submitted_by"] for each in (audit, *signed)]),
        "is_own": reviews.is_submitter(context, caller, audit_id),
        "links": [each for each in plain(shared) if not each["revoked_at"]],
        "code": as_code(
            request,
            Spec.model_validate(audit["spec"]).model_dump(mode="json", exclude_defaults=True),
        ),
    }


async def _audit_page(
    request: Request, caller: Caller, audit_id: str, status: int = 200, **more: Any
) -> Response:
    facts = await to_thread.run_sync(_facts, request, request.app.state.context, caller, audit_id)
    report = b""
    if facts["audit"]["result"]:
        report = await rendered(
            request, caller.project, render_inside, audit_id, names=tuple(facts["names"].items())
        )
    return page(
        request,
        "audit",
        status,
        report=Markup(report.decode()),
        **facts | {"form": {}, "new_link": None} | more,
    )


@router.get("/audits/{audit_id}")
async def audit(request: Request, context: Service, caller: Visitor, audit_id: str) -> Response:
    await audit_within(context, caller.project, audit_id, _WAIT_SECONDS)
    return await _audit_page(request, caller, audit_id)


@router.post("/audits/{audit_id}/reviews")
async def review(
    request: Request, context: Service, caller: Visitor, audit_id: str, form: Form
) -> Response:
    caller.require(Role.REVIEW)
    fields = {"reviewer": caller.name or " "} | form
    if "expires_at" in form:
        fields["expires_at"] += "T23:59:59Z"
    try:
        await to_thread.run_sync(
            reviews.add_review, context, caller, audit_id, parsed(ReviewRequest, fields)
        )
    except AuditError as error:
        return await _audit_page(
            request, caller, audit_id, http_status(error), error=error, form=form
        )
    return go_to(f"/audits/{audit_id}")


@router.post("/audits/{audit_id}/links")
async def share(
    request: Request, context: Service, caller: Visitor, audit_id: str, form: Form
) -> Response:
    caller.require(caller.sharing_role)
    if "revoke" in form:
        await to_thread.run_sync(
            links.revoke_link, context, caller.project, audit_id, form["revoke"]
        )
        return go_to(f"/audits/{audit_id}")
    prefix = f"{public_url(request)}/v1/shared/"
    made = await to_thread.run_sync(
        links.create_link, context, caller, audit_id, parsed(LinkRequest, form), prefix
    )
    return await _audit_page(request, caller, audit_id, new_link=made["url"])
