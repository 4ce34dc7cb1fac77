"""Start to count a large CSV file while the rest of it is still arriving.

This only saves time. If it fails for any reason, the whole file is read in the usual way.
"""

import contextvars
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from app.config.settings import Settings
from app.services.audits.submission import Submission, Upload, tally_upload
from app.services.runtime.stopping import Stopped, raise_if_stopped, stopped_by
from bop_audit.errors import AuditError

_CHECK_SECONDS = 0.1


class HeadStart:
    def __init__(self, settings: Settings, project: str) -> None:
        self._settings, self._project = settings, project
        self._stop = threading.Event()
        self._counting: Future[Submission] | None = None

    def begin(self, so_far: Upload) -> None:
        def count() -> Submission:
            with stopped_by(self._stop):
                return tally_upload(
                    self._settings, self._project, replace(so_far, is_arriving=True)
                )

        if self._counting is None:
            thread = ThreadPoolExecutor(1)
            self._counting = thread.submit(contextvars.copy_context().run, count)
            thread.shutdown(wait=False)

    def finish(self, whole: Upload) -> Submission | None:
        """What it counted, once the body is known to be whole. None if that is of no use."""
        if self._counting is None or whole.models:
            return None
        whole.end_mark.touch()
        while not wait([self._counting], _CHECK_SECONDS).done:
            raise_if_stopped()
        try:
            return self._counting.result()
        except (AuditError, Stopped):
            return None

    def abandon(self) -> None:
        self._stop.set()
