"""The worker's process, alone or as the child of `serve`."""

import signal
import sys
import threading

from app.cli.startup import started
from app.config.settings import Settings
from app.services.runtime.logs import log
from app.worker.loop import Worker


def work(settings: Settings, *, attached: bool) -> None:
    asked_to_stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: asked_to_stop.set())

    def follow_parent() -> None:
        # Its own reader: Python aborts at exit if a thread still holds the lock of sys.stdin.
        with open(sys.stdin.fileno(), "rb", closefd=False) as incoming:
            context.signals.exchange(incoming, sys.stdout.buffer)
        asked_to_stop.set()

    with started(settings) as context, Worker(context).running():
        if attached:
            threading.Thread(target=follow_parent, daemon=True).start()
        log.info("worker_started")
        asked_to_stop.wait()
