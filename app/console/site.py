"""Add the console's pages to the application, and show refusals to a browser as pages."""

from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app.console import administering, browsing, planning, reviewing, sign_in, submitting
from app.console.pages import go_to, page, page_router
from bop_audit.errors import AuditError
from bop_audit.report.html import page_style

_assets = page_router()


@_assets.get("/console.css")
async def style() -> Response:
    return _asset(page_style(), "console.css", "text/css")


@_assets.get("/console.js")
async def script() -> Response:
    return _asset("", "console.js", "text/javascript")


def _asset(start: str, name: str, media_type: str) -> Response:
    text = start + (files("app.console") / "templates" / name).read_text("utf-8")
    return Response(text, headers={"Cache-Control": "max-age=3600"}, media_type=media_type)


def add_console(app: FastAPI) -> None:
    for module in (administering, browsing, planning, reviewing, sign_in, submitting):
        app.include_router(module.router)
    app.include_router(_assets)
    for kind in (AuditError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, partial(_as_page, app.exception_handlers[kind]))


async def _as_page(as_problem: Callable[..., Any], request: Request, error: Exception) -> Response:
    response: Response = await as_problem(request, error)
    is_browser = request.method == "GET" and "text/html" in request.headers.get("accept", "")
    if "authorization" in request.headers or not (is_browser or "is_page" in request.scope):
        return response
    problem = orjson.loads(bytes(response.body))
    if problem["code"] == "key_required":
        path = request.url.path.removeprefix(request.scope.get("root_path", ""))
        wanted = f"{path}?{request.url.query}".rstrip("?") if request.method == "GET" else "/"
        return go_to(f"/sign-in?{urlencode({'next': wanted})}")
    return page(request, "refused", response.status_code, problem=problem)
