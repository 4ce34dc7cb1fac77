"""Tell work that nobody wants its answer any more.

The event travels as a context variable, so the functions between a request or job and its child
process need not pass it on. `anyio.to_thread` carries it into threads.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

CHECK_SECONDS = 0.02  # how often work that waits looks for a stop

_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


class Stopped(Exception):
    """The sender has left, the job was cancelled or lost, or the process is stopping."""


@contextmanager
def stopped_by(event: threading.Event) -> Iterator[None]:
    """Once `event` is set, work that was started in this block raises `Stopped`."""
    token = _stop.set(event)
    try:
        yield
    finally:
        _stop.reset(token)


def raise_if_stopped() -> None:
    if (event := _stop.get()) and event.is_set():
        raise Stopped
