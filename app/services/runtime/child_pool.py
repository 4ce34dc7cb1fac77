"""This process's children, which `multiprocessing` starts and which are kept warm between tasks.

Each child has a pipe of its own. The workers of a stock pool share one queue and its locks, so
killing one of them, which happens here all the time, can stall or break the rest.
"""

import atexit
import errno
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import connection, forkserver
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

import psutil

from app.services.runtime.logs import FaultInChild
from app.services.runtime.scratch import disk_error, remove_abandoned
from bop_audit.errors import AuditError, Unavailable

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
        "app.services.monitors.batches",
        "app.cli.auditing",
    ]
)
_lock = threading.RLock()  # `multiprocessing` loses an exit code that two threads read at once
Reply = tuple[Literal["value", "error", "out_of_memory", "panic"], Any]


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


def serve_tasks(parent: Connection, temp_dir: Path | None) -> None:
    # A stop that is sent to all of the service's processes must let the work in hand finish.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    for stream in (1, 2):  # a panic prints text that is not JSON, and that may quote rows
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    gc.freeze()  # or the first collection would copy the pages that children share
    threading.Thread(target=_follow_parent, args=[temp_dir]).start()
    with parent, suppress(EOFError, ConnectionError):
        while True:
            parent.send_bytes(_answer(parent.recv_bytes()))


def _follow_parent(temp_dir: Path | None) -> None:
    """When the parent is killed, remove the rows that it left on disk, and end."""
    if parent := multiprocessing.parent_process():
        parent.join()
        time.sleep(0.05)  # a dying process may close its pipes before it unlocks its folders
        remove_abandoned(temp_dir)
        os._exit(0)


def _answer(message: bytes) -> bytes:
    reply: Reply
    try:
        task: Callable[[], object]
        task, memory_bytes = pickle.loads(message)
        _set_limits(memory_bytes)
        return pickle.dumps(("value", task()))
    except AuditError as error:
        reply = "error", error
    except MemoryError:
        reply = "out_of_memory", None
    except Exception as error:
        reply = "error", FaultInChild.of(error)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            reply = "error", disk_error(error)
    except BaseException as error:  # a panic in Rust does not derive from Exception
        reply = "panic", FaultInChild.of(error)
    return pickle.dumps(reply)


def _set_limits(memory_bytes: int) -> None:
    """The parent enforces the limit on memory in use. This one holds if the parent is stalled.

    It is looser, because the kernel also counts what allocators reserve and never touch.
    """
    import resource  # Windows lacks it, and the commands import this module

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold rows
    wanted = 2 * memory_bytes + 2**30
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    soft = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(ValueError, OSError):  # macOS refuses it
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
