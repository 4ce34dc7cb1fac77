"""JSON replies from text that is stored already, with no trip through pydantic."""

from typing import Any

import orjson
from fastapi import Response

from app.services.documents import whole_audit
from app.storage.schema import Row
from bop_audit.schemas.audit import UNFINISHED


def json_reply(document: dict[str, Any], status: int = 200) -> Response:
    return Response(orjson.dumps(document), status, media_type="application/json")


def audit_reply(audit: Row, status: int = 200) -> Response:
    headers = {"Retry-After": "1"} if audit.status in UNFINISHED else {}
    return Response(whole_audit(audit), status, headers, "application/json")


def accepted_reply(audit: Row) -> Response:
    reply = audit_reply(audit, 202 if audit.status in UNFINISHED else 201)
    reply.headers["Location"] = f"/v1/audits/{audit.id}"
    return reply
