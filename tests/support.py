"""Real servers for tests, and shorthands for calling them."""

import http.client
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import httpx
import psutil

from app.cli.serving import Server, listen
from app.config.settings import Settings
from app.services import keys
from app.services.context import Context
from app.storage.migrations import migrate
from app.worker.loop import Worker
from bop_audit.schemas.access import KeyRequest

ROOT = Path(__file__).resolve().parents[1]
ANY_TABLE = {"open": ["groups", "columns"]}  # a policy under which `counts` can be submitted
COMMAND = str(Path(sys.executable).with_name("bop-audit"))


@contextmanager
def opened(**settings):
    context = Context(Settings(**{"port": 0, "poll_seconds": 0.05, **settings}))
    with closing(context.database):
        migrate(context.database)
        yield context


@contextmanager
def running_service(worker=True, **settings):
    """A client of a server in this process; `client.context` reaches behind it."""
    with opened(**settings) as context, listen(context.settings) as listener:
        server = Server(context)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with Worker(context).running() if worker else nullcontext(), http_client(url) as client:
            thread.start()
            client.context = context
            try:
                yield client
            finally:
                context.stopping.set()
                server.should_exit = True
                thread.join()


def http_client(url, **options):
    # Plain HTTP needs no certificates, and loading them takes longer than most tests.
    return httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False, **options)


def upload(client, data, headers=None, **spec):
    return client.post(
        "/v1/audits",
        data={"spec": json.dumps(spec)},
        files={"file": ("table", data)},
        headers={"Prefer": "wait=60", **(headers or {})},
    )


def counts(helped=(60, 45), hurt=(20, 15), **spec):
    """A JSON request on synthetic groups of 1,000; the defaults are certified."""
    lines = [
        {"g": f"g{index}", "label": label, "generic": generic, "personalized": personal, "n": n}
        for index, (h, u) in enumerate(zip(helped, hurt, strict=True))
        for label, generic, personal, n in [(1, 0, 1, h), (1, 1, 0, u), (0, 0, 0, 1000 - h - u)]
    ]
    return {"groups": ["g"], "columns": {"count": "n"}, "data": lines, **spec}


def post(client, body=None, headers=None, **spec):
    headers = {"Prefer": "wait=60", **(headers or {})}
    return client.post("/v1/audits", json=body or counts(**spec), headers=headers)


def enqueue(client, **spec):
    """The id of an audit that was not waited for."""
    return post(client, headers={"Prefer": "respond-async"}, **spec).raise_for_status().json()["id"]


def bearer(client, role="write", project="default"):
    made = keys.create_key(client.context, keys.operator_of(project), KeyRequest(role=role))
    return {"Authorization": f"Bearer {made['key']}"}


def eventually(probe, seconds=60):
    """The first true value of `probe`. The time only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def has_ended(child):
    try:
        return child.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def environment(**settings):
    return {**os.environ, **{f"BOP_{name.upper()}": str(v) for name, v in settings.items()}}


def run(*arguments, cwd=None, stdin=None, **settings):
    """Run the installed command."""
    command = [COMMAND, *map(str, arguments)]
    env = environment(**settings)
    return subprocess.run(command, env=env, cwd=cwd, input=stdin, capture_output=True, text=True)


@contextmanager
def process(*arguments, log=subprocess.DEVNULL, data_cap=None, **settings):
    """The installed command in the background; `serve` also gets a `url` and a `greeting`."""
    command = [COMMAND, *map(str, arguments)]
    if data_cap:
        command = ["sh", "-c", f'ulimit -d {data_cap // 1024} && exec "$@"', "sh", *command]
    env = environment(**{"port": 0, **settings})
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=log, text=True) as child:
        try:
            if arguments[0] == "serve":
                child.greeting = [child.stdout.readline() for _ in range(3)]
                child.url = child.greeting[0].split()[-1].removesuffix("/docs")
            yield child
        finally:
            child.kill()


@contextmanager
def paused_upload(client, **headers):
    """A JSON submission stopped half-way. Call what it gives to finish it and get the status."""
    body = json.dumps(counts()).encode()
    connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)

    def finish(send_rest=True):
        if send_rest:
            connection.send(body[10:])
        return connection.getresponse().status

    with closing(connection):
        headers = {"Content-Type": "application/json", "Content-Length": len(body), **headers}
        connection.request("POST", "/v1/audits", body[:10], headers)
        yield finish
