"""The API's process."""

import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import FrameType

import orjson
import uvicorn

from app.api.application import create_app
from app.api.auth import is_open
from app.api.openapi import COUNTS_EXAMPLE
from app.cli.startup import started
from app.config.settings import Settings
from app.services.context import Context
from app.services.runtime.logs import log
from bop_audit.errors import Invalid


class Server(uvicorn.Server):
    def __init__(self, context: Context) -> None:
        self._stopping = context.stopping
        config = uvicorn.Config(
            create_app(context),
            root_path=context.settings.root_path,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=round(context.settings.shutdown_seconds),
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Waiting replies go out now. Unlike uvicorn's own handler, this does not raise the signal
        # again afterwards, which would end the process before the worker has stopped.
        self._stopping.set()
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise Invalid(
            "cannot_listen",
            f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. Choose "
            "another with --host or --port, or `make run PORT=8001`.",
        ) from None


def serve(settings: Settings, *, with_worker: bool) -> None:
    with (
        listen(settings) as listener,
        started(settings) as context,
        _own_worker(context) if with_worker else nullcontext(),
    ):
        server = Server(context)
        print(_greeting(context, listener.getsockname()[1]), flush=True)
        server.run([listener])


@contextmanager
def _own_worker(context: Context) -> Iterator[None]:
    """A worker in a child process, started again if it dies.

    As a thread it would share the interpreter's lock with the API, and stall requests.
    """
    # -P keeps a package named `app` in the working folder from standing in for ours.
    command = [sys.executable, "-P", "-m", "app.cli.main", "worker", "--attached"]
    stopping = context.stopping
    children: list[subprocess.Popen[bytes]] = []

    def supervise() -> None:
        while True:
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
                children[:] = [child]
                if stopping.is_set():
                    child.terminate()
                assert child.stdin and child.stdout
                context.signals.exchange(child.stdout, child.stdin)
            if stopping.wait(1):
                return
            log.warning("worker_restarted", exit_code=child.returncode)

    supervisor = threading.Thread(target=supervise)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        for child in children:
            child.terminate()
        supervisor.join()


def _greeting(context: Context, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(context.settings.host, context.settings.host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    key = "" if is_open(context) else '-H "Authorization: Bearer $BOP_API_KEY" '
    lines = [
        f"bop-audit is serving. Docs: {url}/docs",
        "Try it on a few synthetic counts:",
        f"  curl -s {url}/v1/audits {key}-H 'Content-Type: application/json' "
        f"-d '{orjson.dumps(COUNTS_EXAMPLE).decode()}'",
    ]
    if key:
        lines.append("Make a key with: bop-audit keys create --project default --role write")
    return "\n".join(lines)
