"""Take in a submission, within bounds on how many are received and tallied at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from anyio import CapacityLimiter, to_thread
from fastapi import Request

from app.api.bodies import receive
from app.services.audits import submission
from app.services.audits.submission import IdempotencyKey, Upload
from app.services.context import Context
from app.services.keys import Caller
from app.services.runtime.scratch import scratch_folder
from app.storage.schema import Row
from bop_audit.errors import Unavailable
from bop_audit.schemas.input_limits import MIB

_WAIT_FOR_SLOT_SECONDS = 1


class Intake:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._upload_slots = asyncio.Semaphore(context.settings.max_concurrent_uploads)
        # Polars uses every core for one table, so more at once would add only memory. Small
        # bodies have a limit of their own, so that they never queue behind large ones.
        self._large_tallies, self._small_tallies = CapacityLimiter(2), CapacityLimiter(2)

    async def accept(self, request: Request, caller: Caller, key: str | None) -> tuple[str, bool]:
        """The audit's id, and whether an earlier request with this key had made it."""
        async with self._slot(), self._reservation(caller.project, key) as earlier_use:
            with scratch_folder(self._context.settings) as folder:
                body = await receive(request, self._context.settings, folder)
                is_large = sum(file.stat().st_size for file in folder.iterdir()) > MIB
                tally_limiter = self._large_tallies if is_large else self._small_tallies
                return await to_thread.run_sync(
                    self._submit, caller, body, key, earlier_use, limiter=tally_limiter
                )

    def _submit(
        self, caller: Caller, body: Upload, key: str | None, earlier_use: Row | None
    ) -> tuple[str, bool]:
        settings = self._context.settings
        try:
            idempotency_key = None
            if key:
                fingerprint = submission.fingerprint(settings, body)
                idempotency_key = IdempotencyKey(key, fingerprint)
            if idempotency_key and earlier_use:
                return submission.replay(earlier_use, idempotency_key), True
            tallied = submission.tally_upload(settings, caller.project, body)
        finally:
            # Deleting gigabytes is slow, so it is done in this thread and not in the event loop.
            for file in (body.file, *body.models.values()):
                file.unlink()
        return submission.submit(self._context, caller, tallied, idempotency_key)

    @asynccontextmanager
    async def _slot(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_WAIT_FOR_SLOT_SECONDS):
                await self._upload_slots.acquire()
        except TimeoutError:
            detail = "This process is receiving as many uploads as it may. Try again shortly."
            raise Unavailable("too_many_uploads", detail) from None
        try:
            yield
        finally:
            self._upload_slots.release()

    @asynccontextmanager
    async def _reservation(self, project: str, key: str | None) -> AsyncIterator[Row | None]:
        """Hold the idempotency key while the request is read; gives its earlier use, if any."""
        if key is None:
            yield None
            return
        earlier_use = await to_thread.run_sync(submission.reserve_key, self._context, project, key)
        renewal = asyncio.create_task(self._keep_reserved(project, key))
        try:
            yield earlier_use
        except Exception:
            with suppress(Unavailable):  # if this fails, the reservation lapses by itself
                await to_thread.run_sync(submission.release_key, self._context, project, key)
            raise
        finally:
            renewal.cancel()

    async def _keep_reserved(self, project: str, key: str) -> None:
        while True:
            await asyncio.sleep(self._context.settings.lease_seconds / 4)
            with suppress(Unavailable):
                await to_thread.run_sync(submission.renew_key, self._context, project, key)
