"""What a child process does: take a task, call it, and send back its value or its error."""

import errno
import pickle
import resource
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Literal

from app.services.runtime.logs import FaultInChild
from app.services.runtime.scratch import no_room
from bop_audit.errors import AuditError

Reply = tuple[Literal["value", "error", "out_of_memory", "panic"], Any]


def serve_tasks(parent: Connection) -> None:
    while True:
        parent.send_bytes(_answer(parent.recv_bytes()))


def _answer(message: bytes) -> bytes:
    reply: Reply
    try:
        task: Callable[[], object]
        task, memory_bytes = pickle.loads(message)
        _limit_allocations(memory_bytes)
        return pickle.dumps(("value", task()))
    except AuditError as error:
        reply = "error", error
    except MemoryError:
        reply = "out_of_memory", None
    except Exception as error:
        disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        reply = (
            "error",
            no_room(error) if isinstance(error, OSError) and disk_full else FaultInChild.of(error),
        )
    except BaseException as error:  # a panic in Rust does not derive from Exception
        reply = "panic", FaultInChild.of(error)
    return pickle.dumps(reply)


def _limit_allocations(memory_bytes: int) -> None:
    """The parent enforces the limit on memory in use. This holds if the parent is stalled.

    It is looser, because the kernel also counts what allocators reserve and never touch.
    """
    wanted = 2 * memory_bytes + 2**30
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    soft = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(ValueError, OSError):  # macOS refuses it
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
