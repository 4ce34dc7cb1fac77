"""What a child process does: take a task, call it, and send back its value or its error."""

import errno
import gc
import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

from app.services.runtime.logs import FaultInChild
from app.services.runtime.scratch import no_room, remove_abandoned
from bop_audit.errors import AuditError

Reply = tuple[Literal["value", "error", "out_of_memory", "panic"], Any]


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
            reply = "error", no_room(error)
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
