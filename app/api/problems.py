"""Every refusal as an RFC 9457 problem."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app.services.runtime.logs import log
from bop_audit import errors
from bop_audit.schemas.problem import STATUS_OF_ERROR, Problem
from bop_audit.schemas.spec_checks import refusal_of

MEDIA_TYPE = "application/problem+json"
_LISTS = ("sizes",)  # the parameters that may be repeated
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    503: {"Retry-After": "2"},
}
_MEANINGS = {
    400: "The request cannot be parsed.",
    401: "No valid key came with the request.",
    403: "The key may not do this, or a service without keys was called from outside.",
    404: "Your project has no such thing.",
    409: "It is not in a state that allows this.",
    413: "The input is over a size limit, or needs too much memory or time.",
    415: "The format is not one that can be read.",
    422: "The spec, the data or a parameter is wrong.",
    503: "The service is busy or its database is away. Try again after `Retry-After`.",
}


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": {"$ref": f"#/components/schemas/{Problem.__name__}"}}}
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses}


def problem(
    status: int,
    code: str,
    detail: str,
    items: Sequence[Mapping[str, Any]] = (),
    headers: Mapping[str, str] | None = None,
) -> Response:
    body = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": detail,
        "errors": [{k: v for k, v in item.items() if v is not None} for item in items],
    }
    headers = {**_HEADERS.get(status, {}), **(headers or {})}
    if status == 413 or code == "body_incomplete":  # or an endless upload would be read for ever
        headers["Connection"] = "close"
    return Response(orjson.dumps(body), status, headers, MEDIA_TYPE)


async def refuse_repeated_parameters(request: Request) -> None:
    """All but the last would be ignored in silence."""
    for name, times in Counter(name for name, _ in request.query_params.multi_items()).items():
        if times > 1 and name not in _LISTS:
            cause = {"type": "repeated", "loc": ("query", name), "msg": "Give it only once"}
            raise RequestValidationError([cause])


def handle_problems(app: FastAPI) -> None:
    @app.exception_handler(errors.AuditError)
    async def refused(request: Request, error: errors.AuditError) -> Response:
        request.state.code = error.code
        if error.__cause__ and isinstance(error, errors.Unavailable):
            log.warning("unavailable", exc_info=error)
        status = next(status for kind, status in STATUS_OF_ERROR.items() if isinstance(error, kind))
        return problem(status, error.code, error.detail, [asdict(f) for f in error.faults])

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        in_body = [c | {"loc": c["loc"][1:]} for c in error.errors() if c["loc"][0] == "body"]
        if isinstance(error.body, bytes):  # FastAPI has not parsed it
            detail = "Send the body as JSON, with the header `Content-Type: application/json`."
            return await refused(request, errors.UnknownFormat("unsupported_media_type", detail))
        if in_body:
            return await refused(request, refusal_of(in_body))
        items = []
        for cause in error.errors()[:10]:
            name = str(cause["loc"][1]) if len(cause["loc"]) > 1 else "query"
            message = cause["msg"].removeprefix("Value error, ")
            if cause["type"] == "extra_forbidden":
                message = "This route has no such parameter: see /docs"
            items.append({"detail": f"`{name}`: {message}.", "parameter": name})
        return problem(422, "invalid_parameter", " ".join(item["detail"] for item in items), items)

    @app.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        if isinstance(error.__cause__, errors.AuditError):  # raised while FastAPI read the body
            return await refused(request, error.__cause__)
        status = HTTPStatus(error.status_code)
        detail = f"{status.phrase}: {request.method} is not served at this path. See /docs."
        return problem(status.value, status.name.lower(), detail, headers=error.headers)
