"""Hints between an API and its own worker, which spare both a wait. Polling covers any lost."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, get_args

from app.storage.jobs import Kind


class Signals:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.work = {kind: threading.Semaphore(0) for kind in get_args(Kind)}
        self._watchers: dict[str, list[Callable[[], object]]] = defaultdict(list)
        self._peer: IO[bytes] | None = None
        self._lock = threading.Lock()

    @property
    def has_peer(self) -> bool:
        return self._peer is not None

    def queued(self, kind: Kind) -> None:
        self._announce(kind)

    def finished(self, audit_id: str) -> None:
        self._announce(audit_id)

    def _announce(self, word: str) -> None:
        self._hear(word)
        with self._lock, suppress(OSError):  # a full or broken pipe must hold nobody up
            if self._peer:
                os.write(self._peer.fileno(), f"{word}\n".encode())

    def _hear(self, word: str) -> None:
        if word in self.work:
            self.work[word].release()
        with self._lock:
            for wake in self._watchers.get(word, ()):
                wake()

    def exchange(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        """Share signals with the process at the other end of two pipes, until it hangs up."""
        os.set_blocking(outgoing.fileno(), False)
        self._peer = outgoing
        try:
            for line in incoming:
                self._hear(line.decode(errors="replace").strip())
        finally:
            with self._lock:
                self._peer = None

    @contextmanager
    def watch(self, audit_id: str, wake: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._watchers[audit_id].append(wake)
        try:
            yield
        finally:
            with self._lock:
                self._watchers[audit_id].remove(wake)
                if not self._watchers[audit_id]:
                    del self._watchers[audit_id]
