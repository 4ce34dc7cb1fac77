"""Bound the work that runs at once, and share the places fairly between projects."""

import threading
from collections import Counter, deque
from dataclasses import dataclass

from app.services.runtime.stopping import CHECK_SECONDS, raise_if_stopped


class Places:
    """`size` places, and one spare for a project that holds none, so no project can fill them.

    A free place goes to the waiting project that holds the fewest. Equals take turns.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, deque[object]] = {}  # in the order of their turns
        self._changed = threading.Condition()

    def has_room(self, project: str) -> bool:
        with self._changed:
            held = self._held[project]
            return self._held.total() < self._size + (held == 0) and all(
                held < self._held[other] for other in self._waiting
            )

    def take_if_free(self, project: str) -> bool:
        with self._changed:
            if free := self.has_room(project):
                self._held[project] += 1
            return free

    def take(self, project: str) -> None:
        """Wait for a place, unless the work is stopped first."""
        ticket = object()
        with self._changed:
            line = self._waiting.setdefault(project, deque())
            line.append(ticket)
            try:
                while not (line[0] is ticket and self._is_next(project)):
                    self._changed.wait(5 * CHECK_SECONDS)
                    raise_if_stopped()
                self._held[project] += 1
                self._waiting[project] = self._waiting.pop(project)
            finally:
                line.remove(ticket)
                if not line:
                    del self._waiting[project]
                self._changed.notify_all()

    def give_back(self, project: str) -> None:
        with self._changed:
            self._held -= Counter([project])
            self._changed.notify_all()

    def _is_next(self, project: str) -> bool:
        fits = self._held.total() < self._size + (self._held[project] == 0)
        return fits and project == min(self._waiting, key=self._held.__getitem__)


@dataclass(frozen=True)
class Room:
    """Work starts in a place for small work. If it turns out large, it must move."""

    small: Places
    large: Places

    @classmethod
    def of_size(cls, size: int) -> "Room":
        return cls(Places(size), Places(size))
