"""`Prefer` (RFC 7240): how long a reply may wait for an audit to finish."""

import asyncio
import re
import time
from contextlib import suppress
from functools import partial
from typing import Annotated

from anyio import to_thread
from fastapi import Depends, Header, Request

from app.services.audits import stored
from app.services.context import Context
from app.storage.schema import Row
from bop_audit.schemas.audit import UNFINISHED

_LONGEST_WAIT_SECONDS = 60
_DESCRIPTION = "`wait=N` waits up to N seconds, 60 at most. `respond-async` does not wait."


async def _preferences(
    request: Request,
    _: Annotated[str | None, Header(alias="Prefer", description=_DESCRIPTION)] = None,
) -> str:
    # The header may repeat, but generated clients cannot send one that is declared as a list.
    return ",".join(request.headers.getlist("prefer"))


Prefer = Annotated[str, Depends(_preferences)]


def wait_seconds(prefer: str, default: int) -> int:
    """Preferences that are unknown or malformed are ignored, as the RFC asks."""
    tokens = [token.split(";")[0].strip().lower() for token in prefer.split(",")]
    for token in tokens:
        if wait := re.fullmatch(r'wait\s*=\s*"?([0-9]{1,18})"?', token):
            return min(int(wait[1]), _LONGEST_WAIT_SECONDS)
    return 0 if "respond-async" in tokens else default


async def audit_within(context: Context, project: str, audit_id: str, seconds: float) -> Row:
    """The audit once it has finished, or as it stands when the time is up."""
    deadline = time.monotonic() + seconds
    loop, finished = asyncio.get_running_loop(), asyncio.Event()
    wake = partial(loop.call_soon_threadsafe, finished.set)
    context.waiters[wake], pause = audit_id, 0.1  # only this process's own worker can wake it
    try:
        while True:
            finished.clear()
            row = await to_thread.run_sync(stored.get_audit, context, project, audit_id)
            seconds_left = deadline - time.monotonic()
            if row.status not in UNFINISHED or seconds_left <= 0 or context.stopping.is_set():
                return row
            with suppress(TimeoutError):
                await asyncio.wait_for(finished.wait(), min(pause, seconds_left))
            pause = min(1.5 * pause, 0.5)
    finally:
        del context.waiters[wake]
