"""A project's keys, policies and webhook deliveries."""

from typing import Any

from fastapi import Request, Response

from app.api.auth import Service
from app.console.pages import Form, Visitor, go_to, http_status, page, page_router, parsed, plain
from app.queries import DeliveryQuery, PageQuery
from app.services import keys, webhooks
from app.services.audits import policies
from app.services.context import Context
from app.services.keys import Caller, Role
from bop_audit.errors import AuditError
from bop_audit.schemas.access import KeyRequest

router = page_router()


def _admin_page(
    request: Request, context: Context, caller: Caller, status: int = 200, **more: Any
) -> Response:
    cursors = {name: request.query_params.get(name) for name in ("keys", "deliveries")}
    found = {
        "keys": plain(
            keys.list_keys(context, caller.project, PageQuery(limit=25, cursor=cursors["keys"]))
        ),
        "deliveries": plain(
            webhooks.list_deliveries(
                context, caller.project, DeliveryQuery(limit=25, cursor=cursors["deliveries"])
            )
        ),
        "policies": policies.list_policies(context.settings, caller.project),
        "new_key": None,
    }
    return page(request, "admin", status, **found | more)


@router.get("/admin")
def admin(request: Request, context: Service, caller: Visitor) -> Response:
    caller.require(Role.ADMIN)
    return _admin_page(request, context, caller)


@router.post("/admin")
def change(request: Request, context: Service, caller: Visitor, form: Form) -> Response:
    caller.require(Role.ADMIN)
    try:
        if "revoke" in form:
            keys.revoke_key(context, caller.project, form["revoke"])
        elif "resend" in form:
            webhooks.resend(context, caller.project, form["resend"])
        else:
            ends = {"expires_at": f"{form['expires_at']}T23:59:59Z"} if "expires_at" in form else {}
            made = keys.create_key(context, caller, parsed(KeyRequest, form | ends))
            return _admin_page(request, context, caller, new_key=made["key"])
    except AuditError as error:
        return _admin_page(request, context, caller, http_status(error), error=error)
    return go_to("/admin")
