"""Routes for a review board: reviews, the gate, and the list of models."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.api.audits import AuditId
from app.api.auth import Reader, Reviewer, Service
from app.api.bodies import JsonRoute
from app.api.problems import documented
from app.api.replies import json_reply
from app.queries import GateQuery, PageQuery
from app.services.audits import stored
from app.services.portal import gate, reviews
from bop_audit.schemas.audit import ModelPage, ReviewPage
from bop_audit.schemas.review import Gate, Review, ReviewRequest

router = APIRouter(
    route_class=JsonRoute, prefix="/v1", tags=["Reviews"], responses=documented(401, 403, 422, 503)
)


@router.post(
    "/audits/{id}/reviews",
    status_code=201,
    response_model=Review,
    responses=documented(400, 404, 409, 413, 415),
)
def add_review(
    context: Service, caller: Reviewer, audit_id: AuditId, wanted: ReviewRequest
) -> Response:
    """Approve, reject or waive a finished audit. The key that submitted it cannot."""
    return json_reply(reviews.add_review(context, caller, audit_id, wanted), 201)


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
