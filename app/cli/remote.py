"""Audit a file on a server. Every request is safe to repeat, so failures are retried."""

import os
import time
import uuid
from collections.abc import Callable
from io import BufferedReader, FileIO
from pathlib import Path
from typing import Any

import httpx
import orjson

from bop_audit.errors import AuditError, Unavailable
from bop_audit.schemas.audit import UNFINISHED

_TRANSIENT = (429, 502, 503, 504)
_WAIT_SECONDS = 20


class _ReportingFile(BufferedReader):
    def __init__(self, path: Path, progress: Callable[[float], None]) -> None:
        super().__init__(FileIO(path))
        self._size, self._progress = max(path.stat().st_size, 1), progress

    def read(self, size: int | None = -1) -> bytes:
        self._progress(self.tell() / self._size)
        return super().read(size)


class Remote:
    def __init__(self, url: str, timeout: float) -> None:
        key = os.environ.get("BOP_API_KEY", "").strip()
        if not (key.isascii() and key.isprintable()):
            raise AuditError("invalid_key", "BOP_API_KEY must hold one key, and nothing else.")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._client = httpx.Client(base_url=url, headers=headers, follow_redirects=False)
        self._deadline = time.monotonic() + timeout
        self._reached = False

    def audit(
        self, path: Path, spec: dict[str, Any], progress: Callable[[float], None]
    ) -> dict[str, Any]:
        """The finished audit."""
        with _ReportingFile(path, progress) as file:
            reply = self._request(
                "POST",
                "/v1/audits",
                headers={"Idempotency-Key": str(uuid.uuid4()), **self._prefer()},
                data={"spec": orjson.dumps(spec).decode()},
                files={"file": ("table", file)},
            )
        while (audit := _audit_in(reply))["status"] in UNFINISHED:
            if self._time_left() <= 0:
                raise Unavailable(
                    "timeout",
                    f"The audit {audit['id']} is stored, but still {audit['status']}. Check that a "
                    "worker is running, or raise --timeout.",
                )
            time.sleep(0.1)
            reply = self._request("GET", f"/v1/audits/{audit['id']}", headers=self._prefer())
        return audit

    def report(self, audit_id: str, **query: str | int) -> str:
        return self._request("GET", f"/v1/audits/{audit_id}/report", params=query).text

    def _time_left(self) -> float:
        return self._deadline - time.monotonic()

    def _prefer(self) -> dict[str, str]:
        return {"Prefer": f"wait={max(int(min(_WAIT_SECONDS, self._time_left())), 0)}"}

    def _request(self, method: str, path: str, **options: Any) -> httpx.Response:
        pause = 0.25
        while True:
            try:
                timeout = httpx.Timeout(max(self._time_left(), 5), connect=10)
                reply = self._client.request(method, path, timeout=timeout, **options)
            except httpx.HTTPError as error:
                cause = f"The server could not be reached ({type(error).__name__}). Check --url."
                self._reached |= not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            else:
                self._reached = True
                if reply.is_success:
                    return reply
                code, cause = _problem_in(reply)
                if reply.status_code not in _TRANSIENT and code != "request_in_flight":
                    raise AuditError(code, cause)
                asked = reply.headers.get("retry-after", "")
                pause = max(pause, int(asked) if asked.isdecimal() else 0)
            # A server that never answered is likelier a wrong address than a restart.
            if pause > self._time_left() or (not self._reached and pause > 8):
                raise Unavailable("gave_up", cause)
            time.sleep(pause)
            pause = min(2 * pause, 16)


def _problem_in(reply: httpx.Response) -> tuple[str, str]:
    try:
        problem = reply.json()
        hint = " This command reads it from BOP_API_KEY." if reply.status_code == 401 else ""
        return problem["code"], f"{problem['detail']}{hint}"
    except (ValueError, KeyError, TypeError):
        return "bad_reply", f"The server answered {reply.status_code}. Check that --url is right."


def _audit_in(reply: httpx.Response) -> dict[str, Any]:
    try:
        audit = reply.json()
    except ValueError:
        audit = None
    if not isinstance(audit, dict) or not {"id", "status", "result"} <= audit.keys():
        raise AuditError("bad_reply", "The reply is not an audit. Check that --url is right.")
    return audit
