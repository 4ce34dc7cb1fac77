"""Take in an audit or a batch, within a bound on how many are received and read at once."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Request
from fastapi.concurrency import contextmanager_in_threadpool

from app.api.senders import in_thread, until_sender_leaves
from app.api.uploads import receive
from app.services.audits import idempotency, submission
from app.services.audits.submission import Upload
from app.services.context import Context
from app.services.keys import Caller
from app.services.runtime.scratch import scratch_folder
from app.services.runtime.slots import CHECK_SECONDS, Slots
from bop_audit.errors import Unavailable

T = TypeVar("T")
_WAIT_FOR_SLOT_SECONDS = 1


class Intake:
    def __init__(self, context: Context) -> None:
        self._context = context
        capacity = context.settings.max_concurrent_uploads
        self._uploads = Slots(capacity, spares=capacity)
        self._threads = CapacityLimiter(math.inf)  # one for each upload, and those are bounded

    async def accept(self, request: Request, caller: Caller, key: str | None) -> tuple[str, bool]:
        """The audit's id, and whether an earlier request with this key had made it."""
        async with self.slot(caller.project), self._reservation(caller.project, key):
            accept = partial(submission.accept, self._context, caller, key)
            return await self.read(request, accept)

    async def read(
        self,
        request: Request,
        use: Callable[[Upload], T],
        *,
        with_spec: bool = True,
        with_fields: bool = False,
    ) -> T:
        """Receive the body, and `use` it for as long as its sender waits. It needs a `slot`."""
        settings = self._context.settings
        # Deleting gigabytes is slow, so it is not done in the event loop.
        async with contextmanager_in_threadpool(scratch_folder(settings)) as folder:
            body = await receive(
                request, settings, folder, with_spec=with_spec, with_fields=with_fields
            )
            stop = threading.Event()
            work = in_thread(partial(use, body), stop, self._threads)
            return await until_sender_leaves(request, work, stop.set)

    @asynccontextmanager
    async def slot(self, project: str) -> AsyncIterator[None]:
        """A slot for one upload. Its sender can retry, so it is waited for only briefly."""
        deadline = time.monotonic() + _WAIT_FOR_SLOT_SECONDS
        while not self._uploads.try_acquire(project):
            if time.monotonic() > deadline:
                detail = "This process is receiving as many uploads as it may. Try again shortly."
                raise Unavailable("too_many_uploads", detail)
            await asyncio.sleep(CHECK_SECONDS)
        try:
            yield
        finally:
            self._uploads.release(project)

    @asynccontextmanager
    async def _reservation(self, project: str, key: str | None) -> AsyncIterator[None]:
        """Hold the idempotency key while the request is read."""
        if key is None:
            yield
            return
        await to_thread.run_sync(idempotency.reserve, self._context, project, key)
        renewal = asyncio.create_task(self._keep_reserved(project, key))
        try:
            yield
        except Exception:
            with suppress(Unavailable):  # if this fails, the reservation lapses by itself
                await to_thread.run_sync(idempotency.release, self._context, project, key)
            raise
        finally:
            renewal.cancel()

    async def _keep_reserved(self, project: str, key: str) -> None:
        while True:
            await asyncio.sleep(self._context.settings.lease_seconds / 4)
            with suppress(Unavailable):
                await to_thread.run_sync(idempotency.renew, self._context, project, key)
