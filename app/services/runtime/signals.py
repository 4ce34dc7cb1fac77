"""Messages between an API process and its own worker: a job is queued, or an audit has finished.

They only save waiting. Both sides also poll the database, so a lost message does no harm.
"""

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
        self._pipe_to_peer: IO[bytes] | None = None
        self._lock = threading.Lock()

    @property
    def has_peer(self) -> bool:
        return self._pipe_to_peer is not None

    def queued(self, kind: Kind) -> None:
        self._announce(kind)

    def finished(self, audit_id: str) -> None:
        self._announce(audit_id)

    def _announce(self, message: str) -> None:
        self._wake_waiters(message)
        with self._lock, suppress(OSError):  # a full or broken pipe must hold nobody up
            if self._pipe_to_peer:
                os.write(self._pipe_to_peer.fileno(), f"{message}\n".encode())

    def _wake_waiters(self, message: str) -> None:
        """A message is either a kind of job that was queued, or the id of a finished audit."""
        if message in self.work:
            self.work[message].release()
        with self._lock:
            for wake in self._watchers.get(message, ()):
                wake()

    def exchange(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        """Share signals with the process at the other end of two pipes, until it hangs up."""
        os.set_blocking(outgoing.fileno(), False)
        self._pipe_to_peer = outgoing
        try:
            for line in incoming:
                self._wake_waiters(line.decode(errors="replace").strip())
        finally:
            with self._lock:
                self._pipe_to_peer = None

    @contextmanager
    def watch(self, audit_id: str, wake: Callable[[], object]) -> Iterator[None]:
        """Call `wake` if the audit finishes while this block is open."""
        with self._lock:
            self._watchers[audit_id].append(wake)
        try:
            yield
        finally:
            with self._lock:
                self._watchers[audit_id].remove(wake)
                if not self._watchers[audit_id]:
                    del self._watchers[audit_id]
