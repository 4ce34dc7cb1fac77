"""Routes that list outgoing events and send them again."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from app.api.auth import Reader, Service, Writer
from app.api.problems import documented
from app.api.replies import json_reply
from app.queries import DeliveryQuery
from app.services import webhooks
from bop_audit.schemas.delivery import Delivery, DeliveryPage

router = APIRouter(
    prefix="/v1/webhooks/deliveries", tags=["Webhooks"], responses=documented(401, 403, 422, 503)
)


@router.get("", response_model=DeliveryPage)
def list_deliveries(
    context: Service, caller: Reader, query: Annotated[DeliveryQuery, Query()]
) -> Response:
    """Your project's outgoing events, newest first, each with its attempts."""
    return json_reply(webhooks.list_deliveries(context, caller.project, query))


@router.post("/{id}/resend", status_code=202, response_model=Delivery, responses=documented(404))
def resend_delivery(
    context: Service,
    caller: Writer,
    delivery_id: Annotated[str, Path(alias="id", description="The delivery's id.")],
) -> Response:
    """Send an event again now, under the same id, with a fresh day of retries."""
    return json_reply(webhooks.resend(context, caller.project, delivery_id), 202)
