"""The process that children are forked from, so that a killed one is replaced in milliseconds.

The API and the worker cannot fork, since they run threads. This process imports the libraries and
never calls them. When its parent dies, it ends the children and removes the rows left on disk.
"""

import gc
import importlib
import os
import resource
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from app.services.runtime.child_loop import serve_tasks
from app.services.runtime.child_pool import NUMBER
from app.services.runtime.scratch import remove_abandoned
from bop_audit.schemas.input_limits import InputLimits

# A task from any other module works too, but each new child then has to import it.
_MODULES_WITH_TASKS = (
    "app.services.audits.submission",
    "app.services.audits.execution",
    "app.services.audits.fetching",
    "app.services.audits.reports",
    "app.services.monitors.batches",
    "app.services.monitors.reports",
)


def main(temp_dir: Path | None) -> None:
    # A stop that is sent to all of the service's processes must let the work in hand finish.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold rows
    for name in _MODULES_WITH_TASKS:
        importlib.import_module(name)
    gc.freeze()  # or each child's first collection would copy the pages that they share
    gc.set_threshold(50_000)  # or parsing JSON spends most of its time looking for cycles

    children: set[int] = set()
    with socket.socket(fileno=sys.stdin.fileno()) as parent, suppress(ConnectionError):
        _serve(parent, children)
    for child in children:
        _end(child)
    time.sleep(0.05)  # a dying parent may close its socket before it unlocks its folders
    remove_abandoned(InputLimits(temp_dir=temp_dir))


def _serve(parent: socket.socket, children: set[int]) -> None:
    lifeline, held_end = os.pipe()
    while True:
        request, sockets, _, _ = socket.recv_fds(parent, NUMBER.size, 1)
        if not request:
            return
        if sockets:
            if (answer := os.fork()) == 0:
                os.close(held_end)
                _be_child(sockets[0], lifeline)
            os.close(sockets[0])
            children.add(answer)
        else:
            [child] = NUMBER.unpack(request)
            children.remove(child)
            answer = _end(child)
        parent.sendall(NUMBER.pack(answer))


def _be_child(channel: int, lifeline: int) -> NoReturn:
    def follow_server() -> None:
        os.read(lifeline, 1)  # returns only when the fork server has died
        os.kill(os.getpid(), signal.SIGKILL)

    try:
        # The parent would not notice the server's death while a child had the server's socket.
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        threading.Thread(target=follow_server, daemon=True).start()
        serve_tasks(Connection(channel))
    finally:
        os._exit(1)


def _end(child: int) -> int:
    """A child is reaped only here, so its id cannot pass to another process before this."""
    with suppress(ProcessLookupError):
        os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
    os._exit(0)  # unloading the libraries would take longer than all the rest
