"""Run a request's work in a thread, for only as long as its sender waits for the reply."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Request

from app.services.runtime.slots import Stopped, stopped_by
from bop_audit.errors import Unparsable

T = TypeVar("T")


async def in_thread(work: Callable[[], T], stop: threading.Event, threads: CapacityLimiter) -> T:
    """`threads` keeps work that waits for a child out of the threads that answer plain requests."""
    with stopped_by(stop):
        return await to_thread.run_sync(work, limiter=threads)


async def until_sender_leaves(
    request: Request, work: Awaitable[T], on_leaving: Callable[[], object]
) -> T:
    """Await `work`, which `on_leaving` may stop. The request's body must not be needed any more."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        on_leaving()

    watcher = asyncio.create_task(watch())
    try:
        return await work
    except Stopped:
        raise Unparsable("sender_left", "The connection closed, so the work was stopped.") from None
    except asyncio.CancelledError:  # the server is stopping, and waits no longer
        on_leaving()
        raise
    finally:
        watcher.cancel()
