"""What every use case needs: settings, the database, and signals inside this process."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import get_args

from app.config import Settings
from app.services.policies import check_policies
from app.storage.database import Database
from app.storage.jobs import Kind


class Signals:
    """Shortcuts between an API and a worker in one process. Polling covers every other case."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.work = {kind: threading.Semaphore(0) for kind in get_args(Kind)}
        self._watchers: dict[str, list[Callable[[], object]]] = defaultdict(list)
        self._lock = threading.Lock()

    def queued(self, kind: Kind) -> None:
        self.work[kind].release()

    def finished(self, audit_id: str) -> None:
        with self._lock:
            for wake in self._watchers.get(audit_id, ()):
                wake()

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


class Context:
    def __init__(self, settings: Settings) -> None:
        check_policies(settings)
        self.settings = settings
        self.database = Database(settings.database_url.get_secret_value())
        self.signals = Signals()
