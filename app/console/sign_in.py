"""Signing in, with a key or through OpenID Connect, and out."""

import re
from urllib.parse import parse_qsl, urlencode

from fastapi import Request, Response

from app.api.auth import SESSION_COOKIE, Service, public_url
from app.config.sign_in import OpenId
from app.console.pages import Form, Visitor, go_to, page, page_router, set_cookie
from app.integrations import openid
from app.services import keys, people
from app.services.context import Context
from bop_audit.errors import NotFound, Unauthenticated

router = page_router()
_FLOW_COOKIE, _FLOW_SECONDS = "bop_sign_in", 600


def _own_path(wanted: str) -> str:
    """Browsers read `//host` and `/\\host` as other hosts."""
    return wanted if re.fullmatch(r"/(?!/)[!-\[\]-~]{0,2000}", wanted) else "/"


@router.get("/sign-in")
def sign_in_page(request: Request, context: Service, next: str = "/") -> Response:
    return page(request, "sign_in", next=_own_path(next), has_provider=bool(context.settings.oidc))


@router.post("/sign-in")
def sign_in(request: Request, context: Service, form: Form) -> Response:
    wanted = _own_path(form.get("next", "/"))
    if caller := keys.caller_with(context, form.get("key", "").strip()):
        return _signed_in(request, people.open_session(context, caller), wanted)
    error = Unauthenticated(
        "invalid_key", "This key is unknown, revoked or expired. Ask your project's admin for one."
    )
    return page(
        request, "sign_in", 401, next=wanted, has_provider=bool(context.settings.oidc), error=error
    )


def _signed_in(request: Request, token: str, wanted: str) -> Response:
    people.close_session(request.app.state.context, request.cookies.get(SESSION_COOKIE, ""))
    response = go_to(wanted)
    set_cookie(request, response, SESSION_COOKIE, token)
    set_cookie(request, response, _FLOW_COOKIE, "", 0)
    return response


def _provider(request: Request, context: Context) -> tuple[OpenId, str]:
    if context.settings.oidc is None:
        raise NotFound("no_provider", "This service has no sign-in provider: use a key.")
    return context.settings.oidc, f"{public_url(request)}/sign-in/callback"


@router.get("/sign-in/provider")
def begin(request: Request, context: Service, next: str = "/") -> Response:
    url, flow = openid.begin(*_provider(request, context))
    response = go_to(url)
    set_cookie(
        request, response, _FLOW_COOKIE, urlencode(flow | {"next": _own_path(next)}), _FLOW_SECONDS
    )
    return response


@router.get("/sign-in/callback")
def finish(request: Request, context: Service) -> Response:
    flow = dict(parse_qsl(request.cookies.get(_FLOW_COOKIE, "")))
    person = people.admit(
        context, openid.finish(*_provider(request, context), flow, request.query_params)
    )
    caller = people.caller_of(context.settings, person, None)
    assert caller is not None
    return _signed_in(
        request,
        people.open_session(context, caller, person.groups),
        _own_path(flow.get("next", "/")),
    )


@router.post("/project")
def switch_project(request: Request, context: Service, _: Visitor, form: Form) -> Response:
    people.switch_project(context, request.cookies[SESSION_COOKIE], form.get("project", ""))
    return go_to("/")


@router.post("/sign-out")
def sign_out(request: Request, context: Service, _: Form) -> Response:
    people.close_session(context, request.cookies[SESSION_COOKIE])
    return go_to("/sign-in")
