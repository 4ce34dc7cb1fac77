"""Bound the work that runs at once, share it fairly, and stop it when nobody wants its answer.

The stop travels as a context variable, so the functions between a request or job and its child
process need not pass it on. `anyio.to_thread` carries it into threads.
"""

import threading
from collections import Counter, deque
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


class Slots:
    """A free slot goes to the waiting project that holds the fewest. Equals go in rotation.

    Beyond the `capacity`, `spares` are kept for projects that hold none, so that no project can
    shut out another.
    """

    def __init__(self, capacity: int, spares: int = 1) -> None:
        self._capacity, self._spares = capacity, spares
        self._held: Counter[str] = Counter()
        self._queues: dict[str, deque[object]] = {}  # by project, in the order of the rotation
        self._changed = threading.Condition()

    def is_free(self, project: str) -> bool:
        """Whether the project would get a slot now, ahead of all that are waiting."""
        with self._changed:
            held = self._held[project]
            return self._fits(project) and all(held < self._held[other] for other in self._queues)

    def try_acquire(self, project: str) -> bool:
        with self._changed:
            if free := self.is_free(project):
                self._held[project] += 1
            return free

    def acquire(self, project: str) -> None:
        """Wait for a slot, unless the work is stopped first."""
        ticket = object()
        with self._changed:
            queue = self._queues.setdefault(project, deque())
            queue.append(ticket)
            try:
                while not (queue[0] is ticket and self._is_next(project)):
                    self._changed.wait(5 * CHECK_SECONDS)
                    raise_if_stopped()
                self._held[project] += 1
                self._queues[project] = self._queues.pop(project)
            finally:
                queue.remove(ticket)
                if not queue:
                    del self._queues[project]
                self._changed.notify_all()

    def release(self, project: str) -> None:
        with self._changed:
            self._held -= Counter([project])
            self._changed.notify_all()

    def _fits(self, project: str) -> bool:
        return self._held.total() < self._capacity + (0 if self._held[project] else self._spares)

    def _is_next(self, project: str) -> bool:
        return self._fits(project) and project == min(self._queues, key=self._held.__getitem__)


class TaskSlots:
    """A task starts in a slot for small work. If it turns out large, it must move."""

    def __init__(self, capacity: int) -> None:
        self.small, self.large = Slots(capacity), Slots(capacity)
