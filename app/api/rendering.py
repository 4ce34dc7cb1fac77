"""Render each report once, however many ask for it."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial

from anyio import CapacityLimiter, to_thread
from fastapi import Request

from app.api.senders import in_thread, until_sender_leaves
from bop_audit.schemas.input_limits import MIB

_KEPT_BYTES = 32 * MIB
_THREADS_FOR_A_PROJECT = 8


@dataclass
class _Rendering:
    page: asyncio.Task[bytes]
    stop: threading.Event
    readers: set[object] = field(default_factory=set)


class Renderer:
    """Used only from the event loop, so it needs no lock."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, bytes] = {}  # the one that was read longest ago comes first
        self._under_way: dict[Hashable, _Rendering] = {}
        self._threads: dict[str, CapacityLimiter] = defaultdict(
            lambda: CapacityLimiter(_THREADS_FOR_A_PROJECT)
        )

    async def page(
        self, request: Request, project: str, key: Hashable, render: Callable[[], str]
    ) -> bytes:
        """The page that `key` names. The caller must have checked that it may still be shown."""
        if key in self._kept:
            self._kept[key] = self._kept.pop(key)
            return self._kept[key]
        rendering = self._under_way.get(key)
        if rendering is None or rendering.stop.is_set():
            stop = threading.Event()
            page = asyncio.create_task(self._render(project, key, render, stop))
            rendering = self._under_way[key] = _Rendering(page, stop)
        reader = object()
        rendering.readers.add(reader)

        def leave() -> None:
            rendering.readers.discard(reader)
            if not rendering.readers:
                rendering.stop.set()

        return await until_sender_leaves(request, asyncio.shield(rendering.page), leave)

    async def _render(
        self, project: str, key: Hashable, render: Callable[[], str], stop: threading.Event
    ) -> bytes:
        try:
            page = (await in_thread(render, stop, self._threads[project])).encode()
        finally:
            # A stopped rendering may have been replaced by now.
            if key in self._under_way and self._under_way[key].stop is stop:
                del self._under_way[key]
        self._kept[key] = page
        while sum(map(len, self._kept.values())) > _KEPT_BYTES:
            del self._kept[next(iter(self._kept))]
        return page

    async def stream(self, project: str, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
        """Each chunk is made only when the one before has been sent."""
        following = partial(next, chunks, None)
        threads = self._threads[project]
        while (chunk := await to_thread.run_sync(following, limiter=threads)) is not None:
            yield chunk
