"""Requests to a service. Each is safe to repeat, so passing failures are retried."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from bop_audit.errors import AuditError, Fault, Invalid, Unavailable
from bop_audit.schemas.open_enums import FROM_A_SERVICE
from bop_audit.schemas.problem import STATUS_OF_ERROR, Problem
from bop_audit.version import __version__

Reply = TypeVar("Reply", bound=BaseModel)
_PASSING = (429, 502, 503, 504)
_ERROR_OF_STATUS = {status: kind for kind, status in STATUS_OF_ERROR.items()}
_PAGE_SIZE = 1000


class Connection:
    def __init__(self, url: str, key: str | None, timeout: float) -> None:
        if not is_address(url):
            raise Invalid("invalid_url", "Give the service's address, such as https://HOST.")
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise Invalid("invalid_key", "The key must be one key, and nothing else.")
        self.url, self.timeout = url, timeout
        self._headers = {"User-Agent": f"bop-audit/{__version__}"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._client: httpx.Client | None = None
        self._ever_reached = False

    def close(self) -> None:
        """A later request opens it again: a result may fetch its groups long afterwards."""
        if self._client:
            self._client.close()
        self._client = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A result may be pickled into a cache or a file, where the key must not go.
        return Connection, (self.url, None, self.timeout)

    def deadline(self) -> float:
        return time.monotonic() + self.timeout

    def request(
        self,
        method: str,
        path: str,
        *,
        deadline: float | None = None,
        repeatable: bool = True,
        **options: Any,
    ) -> httpx.Response:
        """A request that is not `repeatable` is sent again only if it never arrived."""
        deadline, pause = deadline or self.deadline(), 0.25
        self._client = self._client or httpx.Client(base_url=self.url, headers=self._headers)
        while True:
            timeout = httpx.Timeout(max(deadline - time.monotonic(), 5), connect=10)
            try:
                reply = self._client.request(method, path, timeout=timeout, **options)
            except httpx.HTTPError as cause:
                arrived = not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
                error: AuditError = Unavailable(
                    "unreachable",
                    f"The service could not be reached ({type(cause).__name__}). Check the URL.",
                )
            else:
                arrived = True
                if reply.is_success:
                    self._ever_reached = True
                    return reply
                error = _error_in(reply)
                if reply.status_code not in _PASSING and error.code != "request_in_flight":
                    raise error
                asked = reply.headers.get("retry-after", "")
                pause = max(pause, int(asked) if asked.isdecimal() else 0)
            self._ever_reached |= arrived
            # A service that never answered is likelier a wrong address than a restart.
            hopeless = not self._ever_reached and pause > 8
            if hopeless or (arrived and not repeatable) or time.monotonic() + pause > deadline:
                raise error
            time.sleep(pause)
            pause = min(2 * pause, 16)

    def items(self, path: str, filters: Mapping[str, object]) -> Iterator[dict[str, Any]]:
        """Every item of a list, fetched a page at a time."""
        return (item for page in self.pages(path, filters) for item in page["items"])

    def pages(self, path: str, filters: Mapping[str, object]) -> Iterator[dict[str, Any]]:
        query = {name: str(value) for name, value in filters.items() if value is not None}
        query["limit"] = str(_PAGE_SIZE)
        while True:
            page = parse(_Page, self.request("GET", path, params=query))
            yield dict(page)
            if page.next_cursor is None:
                return
            query["cursor"] = page.next_cursor


class _Page(BaseModel):
    items: list[dict[str, Any]]
    next_cursor: str | None


def segment(name: str) -> str:
    """A name as one step of a path. Even `..` or an empty one must not lead to another route."""
    return quote(name, safe="").replace(".", "%2E") or "%20"


def audit_path(audit_id: str, *parts: str) -> str:
    return "/".join(["/v1/audits", segment(audit_id), *parts])


def is_address(url: str) -> bool:
    try:
        parts = httpx.URL(url)
    except httpx.InvalidURL:
        return False
    port_is_valid = parts.port is None or 0 < parts.port < 2**16
    return parts.scheme in ("http", "https") and bool(parts.host) and port_is_valid


def parse(kind: type[Reply], reply: httpx.Response | dict[str, Any]) -> Reply:
    """A newer service may send fields and values that this release does not know. They are kept."""
    try:
        document = reply if isinstance(reply, dict) else reply.json()
        return kind.model_validate(document, extra="allow", context=FROM_A_SERVICE)
    except (ValidationError, ValueError):
        raise AuditError(
            "bad_reply", "The reply is not one of a bop-audit service. Check its address."
        ) from None


def _error_in(reply: httpx.Response) -> AuditError:
    try:
        problem = parse(Problem, reply)
    except AuditError:
        detail = f"The server answered {reply.status_code}. Check that its address is right."
        return AuditError("bad_reply", detail)
    faults = [Fault(item.detail, item.pointer, item.column, item.rows) for item in problem.errors]
    return _ERROR_OF_STATUS.get(reply.status_code, AuditError)(problem.code, problem.detail, faults)
