"""Who is calling. It is known before any byte of an upload is read."""

import ipaddress
from collections.abc import Callable
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from app.integrations import openid
from app.services import keys, people
from app.services.context import Context
from app.services.keys import Caller, Role
from bop_audit.errors import Forbidden, Unauthenticated
from bop_audit.schemas.audit import DEFAULT_PROJECT

_MAKE_A_KEY = (
    "The operator makes one with `bop-audit keys create --project NAME --role write`. Send it as "
    "`Authorization: Bearer KEY`."
)
SESSION_COOKIE = "bop_session"
_bearer = HTTPBearer(
    auto_error=False,
    scheme_name="key",
    description="A key from `bop-audit keys create`. A service that is bound to loopback needs "
    "none until the first is made.",
)


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Service = Annotated[Context, Depends(_context)]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_open(context: Context) -> bool:
    """Whether the service accepts requests without a key."""
    settings = context.settings
    return is_loopback(settings.host) and not settings.oidc and not keys.any_key_made(context)


def comes_from_this_machine(request: Request) -> bool:
    """Whether a request is truly local.

    A web page or a proxy can reach loopback on a stranger's behalf, which shows in the headers.
    """
    headers = request.headers
    host, allowed_origins = (
        headers.get("host", ""),
        request.app.state.context.settings.allowed_origins,
    )
    try:
        local_host = is_loopback(urlsplit(f"//{host}").hostname)
    except ValueError:
        return False
    forwarded = any(
        name in ("forwarded", "via", "x-real-ip") or name.startswith("x-forwarded-")
        for name in headers
    )
    return (
        local_host
        and is_loopback(request.client.host if request.client else None)
        and headers.get("origin") in (None, f"http://{host}", *allowed_origins)
        and not forwarded
    )


def _bearing(request: Request, context: Context, secret: str) -> Caller | None:
    config = context.settings.oidc
    if secret.startswith("bop_") or not (config and config.audience):
        return keys.caller_with(context, secret)
    person = people.admit(context, openid.checked(config, secret, config.audience))
    if caller := people.caller_of(context.settings, person, request.headers.get("bop-project")):
        return caller
    raise Forbidden("no_role", "You have no role in the project that `Bop-Project` names.")


def identify(
    request: Request, context: Context, bearer: Bearer, role: Role, *, by_cookie: bool = False
) -> Caller:
    """A session's cookie serves to read. To change anything, a page must first check its token."""
    caller = None
    if bearer:
        caller = _bearing(request, context, bearer.credentials)
        if caller is None:
            raise Unauthenticated(
                "invalid_key", f"This key is unknown, revoked or expired. {_MAKE_A_KEY}"
            )
    elif (token := request.cookies.get(SESSION_COOKIE)) and (by_cookie or request.method == "GET"):
        caller, request.scope["projects"] = people.in_session(context, token)
    if caller:
        request.state.key_id = caller.name
        caller.require(role)
        return caller
    if not is_open(context):
        raise Unauthenticated("key_required", f"This service needs a key. {_MAKE_A_KEY}")
    if not comes_from_this_machine(request):
        raise Forbidden(
            "foreign_request",
            "Until it has a key, this service refuses forwarded requests and those with a "
            f"foreign Host or Origin. {_MAKE_A_KEY}",
        )
    return keys.operator_of(DEFAULT_PROJECT)


def _caller_with_role(role: Role) -> Callable[..., Caller]:
    def caller(request: Request, context: Service, bearer: Bearer) -> Caller:
        return identify(request, context, bearer, role)

    return caller


Reader = Annotated[Caller, Depends(_caller_with_role(Role.READ))]
Reviewer = Annotated[Caller, Depends(_caller_with_role(Role.REVIEW))]
Writer = Annotated[Caller, Depends(_caller_with_role(Role.WRITE))]
Admin = Annotated[Caller, Depends(_caller_with_role(Role.ADMIN))]


def _sharer(caller: Reader) -> Caller:
    caller.require(caller.sharing_role)
    return caller


Sharer = Annotated[Caller, Depends(_sharer)]


def public_url(request: Request) -> str:
    own_url = request.base_url
    if request.headers.get("x-forwarded-proto", "").startswith("https"):
        own_url = own_url.replace(scheme="https")
    return str(request.app.state.context.settings.public_url or own_url).rstrip("/")
