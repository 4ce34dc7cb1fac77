"""Routes with which an admin makes, lists and revokes its own project's keys."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from app.api.auth import Admin, Service
from app.api.bodies import JsonRoute
from app.api.problems import documented
from app.api.replies import json_reply
from app.queries import PageQuery, RevocationQuery
from app.services import keys
from bop_audit.schemas.access import KeyPage, KeyRequest, NewKey

router = APIRouter(
    route_class=JsonRoute,
    prefix="/v1/keys",
    tags=["Keys"],
    responses=documented(401, 403, 422, 503),
)


@router.post("", status_code=201, response_model=NewKey, responses=documented(400, 413, 415))
def create_key(context: Service, caller: Admin, wanted: KeyRequest) -> Response:
    """Make a key, whose secret is shown this once. From the first key on, every call needs one."""
    return json_reply(keys.create_key(context, caller, wanted), 201)


@router.get("", response_model=KeyPage)
def list_keys(context: Service, caller: Admin, query: Annotated[PageQuery, Query()]) -> Response:
    """Your project's keys, newest first, without their secrets."""
    return json_reply(keys.list_keys(context, caller.project, query))


@router.delete("/{id}", status_code=204, responses=documented(404))
def revoke_key(
    context: Service,
    caller: Admin,
    key_id: Annotated[str, Path(alias="id", description="The key's id.")],
    query: Annotated[RevocationQuery, Query()],
) -> None:
    """Revoke a key, the keys that descend from it, and their links."""
    keys.revoke_key(context, caller.project, key_id, keep_descendants=query.keep_descendants)
