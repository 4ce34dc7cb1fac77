"""Routes that submit, read, cancel and erase audits."""

from typing import Annotated

from fastapi import APIRouter, Header, Path, Query, Request, Response

from app.api.auth import Admin, Reader, Service, Writer
from app.api.downloads import documented_download, download
from app.api.intake import Intake
from app.api.openapi import SUBMISSION
from app.api.problems import documented, problem
from app.api.replies import accepted_reply, audit_reply, json_reply
from app.api.waiting import Prefer, audit_within, wait_seconds
from app.queries import AuditQuery, GroupQuery, metadata_filters
from app.services.audits import stored
from bop_audit.errors import Unavailable
from bop_audit.schemas.audit import Audit, AuditPage, GroupPage, SlicePage

router = APIRouter(prefix="/v1/audits", tags=["Audits"], responses=documented(401, 403, 422, 503))
AuditId = Annotated[str, Path(alias="id", description="The audit's id.")]
_LOCATION = {"Location": {"description": "The audit's path.", "schema": {"type": "string"}}}


@router.post(
    "",
    status_code=201,
    response_model=Audit,
    responses={
        201: {"description": "The finished audit.", "headers": _LOCATION},
        202: {"description": "Stored, and not finished yet.", "headers": _LOCATION, "model": Audit},
        **documented(400, 409, 413, 415),
    },
    openapi_extra={"requestBody": SUBMISSION},
)
async def submit_audit(
    request: Request,
    context: Service,
    caller: Writer,
    prefer: Prefer,
    idempotency_key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            pattern=r"^[ -~]{1,255}$",
            description="Makes a retry safe: the same key, spec and data return the first audit.",
        ),
    ] = None,
) -> Response:
    """Check and tally a table, store the audit, and wait up to 10 s for its result.

    No row is stored. Bad input is refused and leaves no audit, but closes its version's gate.
    A table that is given as a `source` is read later, so its faults end the audit as `failed`.
    """
    intake: Intake = request.app.state.intake
    audit_id, replayed = await intake.accept(request, caller, idempotency_key)
    request.state.audit_id = audit_id
    try:
        audit = await audit_within(context, caller.project, audit_id, wait_seconds(prefer, 10))
    except Unavailable as error:
        detail = f"The audit is stored, but the database went away. Get /v1/audits/{audit_id}."
        return problem(503, error.code, detail, headers={"Location": f"/v1/audits/{audit_id}"})
    reply = accepted_reply(audit)
    if replayed:
        reply.headers["Idempotent-Replayed"] = "true"
    return reply


@router.get("", response_model=AuditPage)
def list_audits(
    request: Request, context: Service, caller: Reader, query: Annotated[AuditQuery, Query()]
) -> Response:
    """Your project's audits, newest first, without their heavy sections.

    Each further parameter `metadata.KEY=VALUE` keeps only audits whose `metadata` has that pair.
    """
    metadata = metadata_filters(request.query_params)
    return json_reply(stored.list_audits(context, caller.project, query, metadata))


@router.get("/{id}", response_model=Audit, responses=documented(404))
async def get_audit(
    context: Service, caller: Reader, audit_id: AuditId, prefer: Prefer
) -> Response:
    """One audit. With `Prefer: wait=N` the reply waits for it to finish."""
    seconds = wait_seconds(prefer, 0)
    return audit_reply(await audit_within(context, caller.project, audit_id, seconds))


@router.get("/{id}/groups", response_model=GroupPage, responses=documented(404, 409))
def list_groups(
    context: Service, caller: Reader, audit_id: AuditId, query: Annotated[GroupQuery, Query()]
) -> Response:
    """Every group of a succeeded audit, lowest gain first."""
    return json_reply(stored.list_groups(context, caller.project, audit_id, query))


@router.get("/{id}/slices", response_model=SlicePage, responses=documented(404, 409))
def list_slices(
    context: Service, caller: Reader, audit_id: AuditId, query: Annotated[GroupQuery, Query()]
) -> Response:
    """Every slice of a succeeded audit, violated ones first."""
    return json_reply(stored.list_slices(context, caller.project, audit_id, query))


@router.get(
    "/{id}/tally",
    response_class=Response,
    responses=documented_download("The tally file.") | documented(404, 409),
)
def get_tally(context: Service, caller: Reader, audit_id: AuditId) -> Response:
    """The stored tally. Send it as `file` to audit the same rows against another pass mark."""
    return download(stored.get_tally_file(context, caller.project, audit_id), f"{audit_id}.tally")


@router.post("/{id}/cancel", response_model=Audit, responses=documented(404, 409))
def cancel_audit(context: Service, caller: Writer, audit_id: AuditId) -> Response:
    """Stop an audit that is queued or running. It stays on the record as `cancelled`."""
    return audit_reply(stored.cancel_audit(context, caller.project, audit_id))


@router.delete("/{id}", status_code=204, responses=documented(404, 409))
def erase_audit(context: Service, caller: Admin, audit_id: AuditId) -> None:
    """Erase a finished audit's tally and result. Its record stays, with `erased_at`."""
    stored.erase_audit(context, caller, audit_id)
