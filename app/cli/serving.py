"""The service's processes: the API with a worker in its threads, or a worker alone."""

import gc
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from types import FrameType

import orjson
import uvicorn

from app.api.auth import is_open
from app.api.openapi import COUNTS_EXAMPLE
from app.application import create_app
from app.config.settings import Settings
from app.integrations.object_stores import check_stores
from app.services.context import Context
from app.services.proof import signing
from app.services.runtime import child_pool
from app.services.runtime.logs import configure_logs, log
from app.services.runtime.scratch import remove_abandoned
from app.storage.migrations import migrate
from app.worker.loop import Worker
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


def work(settings: Settings) -> None:
    asked_to_stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: asked_to_stop.set())
    with started(settings) as context, Worker(context).running():
        log.info("worker_started")
        asked_to_stop.wait()


def serve(settings: Settings, *, with_worker: bool) -> None:
    with (
        listen(settings) as listener,
        started(settings) as context,
        Worker(context).running() if with_worker else nullcontext(),
    ):
        signing.publish_key(context)
        server = Server(context)
        print(_greeting(context, listener.getsockname()[1]), flush=True)
        server.run([listener])


def _greeting(context: Context, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(context.settings.host, context.settings.host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    key = "" if is_open(context) else '-H "Authorization: Bearer $BOP_API_KEY" '
    lines = [
        f"bop-audit is serving. Console: {url}/ Docs: {url}/docs",
        "Try it on a few synthetic counts:",
        f"  curl -s {url}/v1/audits {key}-H 'Content-Type: application/json' "
        f"-d '{orjson.dumps(COUNTS_EXAMPLE).decode()}'",
    ]
    if key:
        lines.append("Make a key with: bop-audit keys create --project default --role write")
    return "\n".join(lines)
