"""What every page shares: who is visiting, the check of a form, and rendering."""

import secrets
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl, urlencode

import orjson
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader
from pydantic import BaseModel, ValidationError

from app.api.auth import SESSION_COOKIE, Service, identify, public_url
from app.api.bodies import chunks_of
from app.services.keys import Caller, Role, secret_digest
from bop_audit.errors import AuditError, Forbidden, too_large
from bop_audit.report.environment import moment
from bop_audit.report.html import page_templates
from bop_audit.schemas.problem import STATUS_OF_ERROR
from bop_audit.schemas.spec_checks import refusal_of
from bop_audit.version import __version__

M = TypeVar("M", bound=BaseModel)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors "
    "'none'",
    "Referrer-Policy": "same-origin",  # with none, a browser sends its forms with the Origin null
    "Cache-Control": "no-store",
}


async def _mark(request: Request) -> None:
    request.scope["is_page"] = True  # not in `state`, all of which is logged


def page_router() -> APIRouter:
    return APIRouter(include_in_schema=False, dependencies=[Depends(_mark)])


def _visitor(request: Request, context: Service) -> Caller:
    caller = request.scope["caller"] = identify(request, context, None, Role.READ, by_cookie=True)
    return caller


Visitor = Annotated[Caller, Depends(_visitor)]


def _form_token(cookie: str) -> str:
    return secret_digest(f"form {cookie}")


def check_token(request: Request, token: str) -> None:
    """Another site can make a browser send the cookie, but cannot read the page with its token."""
    cookie = request.cookies.get(SESSION_COOKIE)
    if not (cookie and secrets.compare_digest(token.encode(), _form_token(cookie).encode())):
        raise Forbidden(
            "stale_form", "This form is out of date. Go back, reload it, and try again."
        )


async def _form(request: Request, context: Service) -> dict[str, str]:
    limit = context.settings.max_spec_bytes
    error = too_large("The form", limit, "Shorten its text.")
    body = b"".join([chunk async for chunk in chunks_of(request, limit, error)])
    fields = dict(parse_qsl(body.decode(errors="replace")))
    check_token(request, fields.pop("csrf", ""))
    return fields


Form = Annotated[dict[str, str], Depends(_form)]  # without its empty fields


def parsed(kind: type[M], fields: Mapping[str, Any]) -> M:
    """A form's text, by the rules of the API's own request."""
    try:
        return kind.model_validate({k: v for k, v in fields.items() if v != ""}, strict=False)
    except ValidationError as error:
        raise refusal_of(error.errors()) from None


def plain(document: Any) -> Any:
    """A service's reply, with the parts that it passes on as stored JSON parsed."""
    return orjson.loads(orjson.dumps(document))


@cache
def _templates() -> Environment:
    shared = page_templates()
    assert shared.loader is not None
    templates = shared.overlay(loader=ChoiceLoader([PackageLoader("app.console"), shared.loader]))
    templates.filters = shared.filters | {"when": lambda text: moment(datetime.fromisoformat(text))}
    return templates


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    cookie = request.cookies.get(SESSION_COOKIE) or secrets.token_urlsafe(32)
    root = request.scope.get("root_path", "")

    def link(path: str, **query: Any) -> str:
        given = urlencode({name: value for name, value in query.items() if value})
        return f"{root}{path}{'?' * bool(given)}{given}"

    shared = {
        "visitor": request.scope.get("caller"),
        "projects": request.scope.get("projects", []),
        "csrf": _form_token(cookie),
        "link": link,
        "version": __version__,
        "error": None,
    }
    text = _templates().get_template(f"console/{template}.html").render(shared | values)
    response = HTMLResponse(text, status, _HEADERS)
    if cookie != request.cookies.get(SESSION_COOKIE):
        set_cookie(request, response, SESSION_COOKIE, cookie)
    return response


def set_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int | None = None
) -> None:
    response.set_cookie(
        name,
        value,
        seconds,
        path=request.scope.get("root_path") or "/",
        secure=public_url(request).startswith("https:"),
        httponly=True,
        samesite="lax",
    )


def go_to(path: str) -> Response:
    return RedirectResponse(path, 303)


def http_status(error: AuditError) -> int:
    return next(status for kind, status in STATUS_OF_ERROR.items() if isinstance(error, kind))
