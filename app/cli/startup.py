"""What the API and the worker both do before they begin."""

import gc
from collections.abc import Iterator
from contextlib import closing, contextmanager

from app.config.settings import Settings
from app.integrations.object_stores import check_stores
from app.services.context import Context
from app.services.runtime import child_pool
from app.services.runtime.logs import configure_logs, log
from app.services.runtime.scratch import remove_abandoned
from app.storage.migrations import migrate
from bop_audit.errors import Invalid


@contextmanager
def started(settings: Settings) -> Iterator[Context]:
    if settings.temp_dir and not settings.temp_dir.is_dir():
        raise Invalid("invalid_settings", "BOP_TEMP_DIR must name a folder that exists.")
    check_stores(settings)
    configure_logs(settings.log_level)
    context = Context(settings)
    with closing(context.database):
        child_pool.warm_up()
        migrate(context.database)
        remove_abandoned(settings.temp_dir)
        gc.freeze()  # or each full collection walks all that was imported, and stalls requests
        yield context
    log.info("stopped")
