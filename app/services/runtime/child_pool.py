"""This process's children: start them, keep them warm, and end them."""

import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from app.services.runtime.logs import log
from bop_audit.errors import Unavailable

# Each request to the fork server, and each answer, is one number. A request that brings a socket
# asks for a new child on it, and gets its id. Any other names one to end, and gets its exit code.
NUMBER = struct.Struct("q")
_MOST_IDLE = max(4, os.cpu_count() or 1)
_ENVIRONMENT = {
    # The children already share the cores, and each of these threads reserves memory.
    "OPENBLAS_NUM_THREADS": "1",
    # Polars must never move rows to a folder of its own, where a killed child would leave them.
    "POLARS_OOC_MEMORY_BUDGET_MB": str(2**30),
    # Each batch of rows frees megabytes that the next one needs. Without these, glibc and Polars'
    # allocator hand them back to the kernel at once, and fetching them again takes a quarter of
    # the time.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "_RJEM_MALLOC_CONF": "dirty_decay_ms:5000,oversize_threshold:0",
}


class _ForkServer:
    """The other end of `fork_server.py`."""

    def __init__(self, temp_dir: Path | None) -> None:
        self._socket, theirs = socket.socketpair()
        self._lock = threading.Lock()
        # With -P and our own path it runs our code, whatever else in its folder is called `app`.
        command = [sys.executable, "-P", "-m", "app.services.runtime.fork_server"]
        with theirs:
            self.process = subprocess.Popen(
                [*command, *([str(temp_dir)] if temp_dir else [])],
                stdin=theirs.fileno(),
                # A panic prints text that is not JSON, and that may quote rows.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # so it outlives a kill of our group, and can clean up
            )

    def ask(self, number: int, *sockets: int) -> int | None:
        """None if the server has died."""
        with self._lock, suppress(OSError):
            socket.send_fds(self._socket, [NUMBER.pack(number)], sockets)
            if answer := self._socket.recv(NUMBER.size):
                return int(NUMBER.unpack(answer)[0])
        return None

    def close(self) -> None:
        with self._lock:
            self._socket.close()
        self.process.wait()


class Child:
    def __init__(self, server: _ForkServer, process: psutil.Process, channel: Connection) -> None:
        self._server, self._process, self.channel = server, process, channel
        self._exit_code: int | None = None

    def cpu_seconds(self) -> float:
        times = self._process.cpu_times()
        return float(times.user + times.system)

    def memory_bytes(self) -> int:
        """Without the pages of mapped files, which the kernel can drop at any time."""
        memory = self._process.memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))

    def end(self) -> int:
        """Kill it unless it has died, and give its exit code."""
        if self._exit_code is None:
            # A child whose server has died kills itself.
            self._exit_code = self._server.ask(self._process.pid) or -signal.SIGKILL
            self.channel.close()
        return self._exit_code


class Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._server: _ForkServer | None = None
        self._temp_dir: Path | None = None
        self._idle: list[Child] = []

    def start(self, temp_dir: Path | None) -> None:
        """Begin the imports now, not at the first task. `temp_dir` is swept if we are killed."""
        self._temp_dir = temp_dir
        self._living_server()

    def close(self) -> None:
        with self._lock:
            server, self._server, self._idle = self._server, None, []
        if server:
            server.close()

    def take(self) -> Child:
        while child := self._last_used():
            if not child.channel.poll():  # an idle child sends nothing, until it dies
                return child
            child.end()
        server = self._living_server()
        ours, theirs = socket.socketpair()
        with ours, theirs, suppress(psutil.NoSuchProcess):
            if pid := server.ask(0, theirs.fileno()):
                return Child(server, psutil.Process(pid), Connection(ours.detach()))
        raise Unavailable(
            "child_not_started",
            "The service could not start a process for this work. Try again shortly; if this "
            "lasts, the operator should check the limits on its memory and processes.",
        )

    def keep(self, child: Child) -> None:
        with self._lock:
            self._idle.append(child)
            surplus = self._idle.pop(0) if len(self._idle) > _MOST_IDLE else None
        if surplus:
            surplus.end()

    def _last_used(self) -> Child | None:
        with self._lock:
            return self._idle.pop() if self._idle else None

    def _living_server(self) -> _ForkServer:
        with self._lock:
            if self._server and (exit_code := self._server.process.poll()) is not None:
                log.warning("fork_server_restarted", exit_code=exit_code)
                self._server.close()
                self._server = None
            self._server = self._server or _ForkServer(self._temp_dir)
            return self._server


pool = Pool()  # children hold no state, so one pool serves the whole process
