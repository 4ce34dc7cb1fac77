"""What every use case needs."""

from app.config.settings import Settings
from app.services.audits.policies import check_policies
from app.services.runtime.signals import Signals
from app.services.runtime.slots import TaskSlots
from app.storage.database import Database


class Context:
    def __init__(self, settings: Settings) -> None:
        check_policies(settings)
        self.settings = settings
        self.database = Database(settings.database_url.get_secret_value())
        self.signals = Signals()
        self.audit_slots = TaskSlots(settings.worker_threads)
