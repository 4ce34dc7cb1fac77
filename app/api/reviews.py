"""Routes for a review board: reviews, the gate, and the list of models."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response

from app.api.audits import AuditId
from app.api.auth import Reader, Reviewer, Service
from app.api.bodies import members_in
from app.api.openapi import json_body
from app.api.problems import documented
from app.api.replies import json_reply
from app.queries import GateQuery, PageQuery
from app.services.audits import stored
from app.services.portal import gate, reviews
from bop_audit.schemas.audit import ModelPage, ReviewPage
from bop_audit.schemas.review import Gate, Review, ReviewRequest

router = APIRouter(prefix="/v1", tags=["Reviews"], responses=documented(401, 403, 422, 503))


@router.post(
    "/audits/{id}/reviews",
    status_code=201,
    response_model=Review,
    responses=documented(400, 404, 409, 413),
    openapi_extra=json_body(ReviewRequest),
)
async def add_review(
    request: Request, context: Service, caller: Reviewer, audit_id: AuditId
) -> Response:
    """Approve, reject or waive a finished audit. The key that submitted it cannot."""
    await to_thread.run_sync(stored.get_audit, context, caller.project, audit_id)
    wanted = await members_in(request, context.settings, ReviewRequest)
    review = await to_thread.run_sync(reviews.add_review, context, caller, audit_id, wanted)
    return json_reply(review, 201)


@router.get("/audits/{id}/reviews", response_model=ReviewPage, responses=documented(404))
def list_reviews(
    context: Service, caller: Reader, audit_id: AuditId, query: Annotated[PageQuery, Query()]
) -> Response:
    """An audit's reviews, newest first."""
    return json_reply(reviews.list_reviews(context, caller.project, audit_id, query))


@router.get("/gate")
def get_gate(context: Service, caller: Reader, query: Annotated[GateQuery, Query()]) -> Gate:
    """Whether a version may be released now. A closed gate is a 200 too: read `allowed`."""
    return gate.for_version(context, caller.project, query)


@router.get("/models", response_model=ModelPage)
def list_models(context: Service, caller: Reader, query: Annotated[PageQuery, Query()]) -> Response:
    """Your project's models, each with its latest audit."""
    return json_reply(stored.list_models(context, caller.project, query))
