"""This process's children, which `multiprocessing` starts and which are kept warm between tasks.

Each child has a pipe of its own. The workers of a stock pool share one queue and its locks, so
killing one of them, which happens here all the time, can stall or break the rest.
"""

import atexit
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing import connection, forkserver
from pathlib import Path
from typing import Any

import psutil

from app.services.runtime.child_loop import serve_tasks
from bop_audit.errors import Unavailable

_NAME = "bop-audit-child"
_MOST_IDLE = max(4, os.cpu_count() or 1)
# A fork server starts a child in milliseconds, where a new interpreter takes over a second. But it
# is safe only on Linux, and is lost if a cleaner of temporary files removes its socket.
_START_METHODS = ("forkserver", "spawn") if sys.platform == "linux" else ("spawn",)
_STATUS_LOST = 255  # the exit code of a child that has outlived its fork server
# A task from any other module works too, but each new child then has to import it.
multiprocessing.set_forkserver_preload(
    [
        "app.worker.loop",
        "app.services.audits.reports",
        "app.services.monitors.reports",
        "app.services.monitors.batches",
        "app.cli.auditing",
    ]
)
_lock = threading.RLock()  # `multiprocessing` loses an exit code that two threads read at once


class Child:
    def __init__(self, start_method: str, temp_dir: Path | None) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve_tasks, args=(theirs, temp_dir), name=_NAME)
        with theirs, _lock:
            self._process.start()
        self._usage = psutil.Process(self._process.pid)

    def cpu_seconds(self) -> float:
        times = self._usage.cpu_times()
        return float(times.user + times.system)

    def memory_bytes(self) -> int:
        """Without the pages of mapped files, which the kernel can drop at any time."""
        memory = self._usage.memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))

    def end(self) -> int:
        """Kill it unless it has died, and give its exit code."""
        with suppress(psutil.NoSuchProcess):
            self._usage.kill()
        self.pipe.close()
        connection.wait([self._process.sentinel])
        with _lock:
            self._process.join()
        return -signal.SIGKILL if self._process.exitcode == _STATUS_LOST else self._process.exitcode


_idle: list[Child] = []  # children hold no state, so these serve the whole process


def warm_up() -> None:
    """Begin the children's imports now, and not at the first task."""
    os.environ["PYTHONSAFEPATH"] = "1"  # or an `app` in the working folder would stand in for ours
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the children already share the cores
    # Polars must never move rows to a folder of its own, where a killed child would leave them.
    os.environ["POLARS_OOC_MEMORY_BUDGET_MB"] = str(2**30)
    if "forkserver" in _START_METHODS:
        with suppress(OSError):
            forkserver.ensure_running()


def take(temp_dir: Path | None) -> Child:
    """The child that was used last, or a new one. It sweeps `temp_dir` if this process dies."""
    with suppress(IndexError):
        while (child := _idle.pop()).pipe.poll():  # an idle child sends nothing, until it dies
            child.end()
        return child
    for start_method in _START_METHODS:
        with suppress(OSError, EOFError, psutil.NoSuchProcess):
            return Child(start_method, temp_dir)
    raise Unavailable(
        "child_not_started",
        "The service could not start a process for this work. Try again shortly; if this lasts, "
        "the operator should check the limits on its memory and processes.",
    )


def keep(child: Child) -> None:
    if len(_idle) < _MOST_IDLE:
        _idle.append(child)
    else:
        child.end()


@atexit.register
def _end_all() -> None:
    """Or `multiprocessing` would wait for them at exit."""
    with _lock:
        for process in multiprocessing.active_children():
            if process.name == _NAME:
                process.kill()
