"""Routes for a review board: reviews, the gate, and the list of models."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response

from app.api.audits import AuditId
from app.api.auth import Reader, Reviewer, Service, Writer
from app.api.bodies import JsonRoute
from app.api.problems import documented
from app.api.replies import json_reply
from app.api.reports import rendered
from app.queries import GateQuery, PageQuery
from app.services.audits import stored, submission
from app.services.releases import gate, reviews
from bop_audit.rollouts import rollout_of
from bop_audit.schemas.audit import ModelPage, ReviewPage
from bop_audit.schemas.review import Gate, Refusal, Review, ReviewRequest
from bop_audit.schemas.rollout import Rollout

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
    """Approve, waive or reject a finished audit, or lift a rejection of its version.

    A waiver releases the version to everybody, even to groups that it harms. A partial release
    needs none. Neither the key that submitted the audit nor its descendants can review it.
    """
    return json_reply(reviews.add_review(context, caller, audit_id, wanted), 201)


@router.get("/audits/{id}/reviews", response_model=ReviewPage, responses=documented(404))
def list_reviews(
    context: Service, caller: Reader, audit_id: AuditId, query: Annotated[PageQuery, Query()]
) -> Response:
    """An audit's reviews, newest first."""
    return json_reply(reviews.list_reviews(context, caller.project, audit_id, query))


@router.get("/gate", responses=documented(413))
async def get_gate(
    request: Request, context: Service, caller: Reader, query: Annotated[GateQuery, Query()]
) -> Gate:
    """Whether a version may be released now. A closed gate is a 200 too: read `allowed`."""
    answer = await to_thread.run_sync(gate.for_version, context, caller.project, query)
    if answer.code not in gate.IN_PART or answer.audit_id is None:
        return answer
    document = await rendered(request, caller.project, rollout_of, answer.audit_id)
    return answer.model_copy(update={"rollout": Rollout.model_validate_json(document)})


@router.post("/gate/refusals", status_code=204, responses=documented(400, 413, 415))
def report_refusal(context: Service, caller: Writer, refusal: Refusal) -> None:
    """For a client that tallies rows itself, and has refused a version's table.

    The version's gate then closes until a later audit, as it does when the service refuses rows.
    """
    submission.record_refusal(context, caller, refusal)


@router.get("/models", response_model=ModelPage)
def list_models(context: Service, caller: Reader, query: Annotated[PageQuery, Query()]) -> Response:
    """Your project's models, each with its latest audit."""
    return json_reply(stored.list_models(context, caller.project, query))
