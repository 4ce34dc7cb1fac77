"""What every use case needs."""

import threading
from collections.abc import Callable

from app.config.settings import Settings
from app.services.audits.policies import check_policies
from app.services.runtime.slots import TaskSlots
from app.storage.database import Database


class Context:
    def __init__(self, settings: Settings) -> None:
        check_policies(settings)
        self.settings = settings
        self.database = Database(settings.database_url.get_secret_value())
        self.audit_slots = TaskSlots(settings.worker_threads)
        self.stopping = threading.Event()
        # These two only save waiting within one process. All sides also poll the database.
        self.audit_queued = threading.Semaphore(0)
        self.waiters: dict[Callable[[], object], str] = {}  # each with the id of its audit

    def announce_finished(self, audit_id: str) -> None:
        for wake, awaited in self.waiters.copy().items():
            if awaited == audit_id:
                wake()
