"""Limits on the size and the speed of a request's body."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from app.config.settings import Settings
from bop_audit.errors import TooLarge, Unparsable, too_large
from bop_audit.tables.json_text import parse_json


async def chunks_of(request: Request, limit: int, error: TooLarge) -> AsyncIterator[bytes]:
    """The body as it arrives. Raises `error` as soon as it is known to be over `limit` bytes."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise error
    settings: Settings = request.app.state.context.settings
    idle_seconds, rate = settings.upload_idle_seconds, settings.min_upload_bytes_per_second
    stream, received, timeout = request.stream(), 0, idle_seconds
    try:
        while True:
            asked_at = time.monotonic()
            async with asyncio.timeout(timeout):
                if not (chunk := await anext(stream)):
                    return
            # Time spent waiting counts towards the timeout, and each byte earns some of it back.
            waited = time.monotonic() - asked_at
            timeout = min(timeout - waited + len(chunk) / rate, idle_seconds)
            received += len(chunk)
            if received > limit:
                raise error
            yield chunk
    except (ClientDisconnect, TimeoutError):
        raise Unparsable(
            "body_incomplete",
            f"The body broke off, or fell {idle_seconds:g} s behind the minimum rate of {rate:,} "
            "bytes a second. Send it again, or send a tally from `bop-audit tally`.",
        ) from None


class _LimitedRequest(Request):
    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            limit = self.app.state.context.settings.max_spec_bytes
            error = too_large("The body", limit, "Send only what this route asks for.")
            self._body = b"".join([chunk async for chunk in chunks_of(self, limit, error)])
        return self._body

    async def json(self) -> Any:
        return parse_json(await self.body(), self.app.state.context.settings, "body")


class JsonRoute(APIRoute):
    """The `route_class` of a router that takes JSON bodies.

    By itself, FastAPI would read a body of any size, and take the last of two equal keys.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_limited(request: Request) -> Response:
            return await handle(_LimitedRequest(request.scope, request.receive))

        return handle_limited
