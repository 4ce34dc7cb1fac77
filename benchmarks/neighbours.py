"""While one project sends the worst that it can, time the probes and small audits.

The small audits come from another project, and beside files that swell from the same one too.
The service is this script's own, on loopback, with each process's data held to 4 GiB.
"""

import json
import socket
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import psutil

from app.config.settings import Settings
from app.services import keys
from app.services.audits import execution, submission
from app.services.runtime import children
from benchmarks import heavy_inputs, synthetic
from benchmarks.harness import Service, new_sqlite, race, timed
from bop_audit.schemas.access import KeyRequest
from tests.support import http_client, opened, process, upload

CAP_BYTES = 4 * 2**30
GROUPS = {"groups": ["g"]}
COUNTS = {**GROUPS, "columns": {"count": "n"}}
GUARDS = [{"metric": "fnr", "required_gain": -0.02}, {"metric": "fpr", "required_gain": -0.02}]
TOO_SLOW = "a small audit took over 2 s, and over 5 times its idle time"
SLOW_ANSWER = "the answer took over 10 s"
SMALL_TABLE = synthetic.table(1000).write_csv().encode()


@dataclass
class Scene:
    service: Service
    folder: Path
    heavy: httpx.Client
    neighbour: httpx.Client
    audits: list[float] = field(default_factory=list)
    probes: list[float] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def file(self, write: Callable[[Path], None]) -> bytes:
        write(self.folder / "input")
        return (self.folder / "input").read_bytes()

    def visit(self, own_too: bool = False) -> None:
        seconds, ready = timed(partial(self.neighbour.get, "/readyz"))
        self.probes.append(seconds)
        self.expect(ready.is_success, "the service was not ready")
        for client in (self.heavy, self.neighbour) if own_too else (self.neighbour,):
            seconds, audit = timed(partial(upload, client, SMALL_TABLE, **synthetic.spec(16)))
            self.audits.append(seconds)
            self.expect(audit.status_code == 201, "a small audit was refused")

    @contextmanager
    def watched(self, own_too: bool = False) -> Iterator[None]:
        done = threading.Event()

        def keep_visiting() -> None:
            self.visit(own_too)
            while not done.wait(0.1):
                self.visit(own_too)

        with ThreadPoolExecutor(1) as threads:
            visitor = threads.submit(keep_visiting)
            try:
                yield
            finally:
                done.set()
            visitor.result()

    def start(self, request: httpx.Request) -> socket.socket:
        """Send a request, and give its connection, so that it can be left."""
        connection = socket.create_connection((request.url.host, request.url.port), timeout=120)
        lines = [f"{request.method} {request.url.raw_path.decode()} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in request.headers.items()]
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + request.read())
        return connection

    def time_to_stop(self, stop: Callable[[], object]) -> str:
        self.expect(self._is_busy(), "the work had ended before it was stopped")
        started = time.monotonic()
        stop()
        while self._is_busy() and time.monotonic() - started < 60:
            pass
        seconds = time.monotonic() - started
        self.expect(seconds < 2, "the work went on for over 2 s")
        return f"idle within {seconds:.1f} s"

    def _is_busy(self) -> bool:
        before = self.service.cpu_seconds()
        time.sleep(0.2)
        return abs(self.service.cpu_seconds() - before) > 0.035

    def expect(self, holds: bool, otherwise: str) -> None:
        if not holds:
            self.faults.append(otherwise)


def _answer(reply: httpx.Response) -> str:
    return reply.json().get("code") or reply.json()["status"]


def one_file(write: Callable[[Path], None], expected: str, scene: Scene, times: int = 1) -> str:
    data = scene.file(write)
    with scene.watched(own_too=True), ThreadPoolExecutor(times) as threads:
        send = partial(upload, scene.heavy, data, **GROUPS)
        seconds, replies = timed(lambda: list(threads.map(lambda _: send(), range(times))))
    answers = set(map(_answer, replies))
    scene.expect(answers == {expected}, f"it got {answers}")
    scene.expect(seconds <= 10, SLOW_ANSWER)
    return f"{len(data):,} bytes: {', '.join(answers)} in {seconds:.1f} s"


def abandoned_uploads(count: int, scene: Scene) -> str:
    form = {"data": {"spec": json.dumps(GROUPS)}}
    files = {"file": scene.file(heavy_inputs.empty_records)}
    request = scene.heavy.build_request("POST", "/v1/audits", files=files, **form)
    with ExitStack() as connections:
        with scene.watched():
            for _ in range(count):
                connections.enter_context(scene.start(request))
            time.sleep(2 + count / 3)
        return f"{len(files['file']):,} bytes; left, and {scene.time_to_stop(connections.close)}"


def cancelled_audits(scene: Scene) -> str:
    data = scene.file(partial(heavy_inputs.many_groups, groups=300_000))
    send = partial(upload, scene.heavy, data, {"Prefer": "respond-async"}, guards=GUARDS, **COUNTS)
    with scene.watched(), ThreadPoolExecutor(2) as threads:
        ids = list(threads.map(lambda _: send().json()["id"], range(2)))
        time.sleep(5)

    def cancel() -> None:
        for audit_id in ids:
            scene.heavy.post(f"/v1/audits/{audit_id}/cancel").raise_for_status()

    return f"cancelled, and {scene.time_to_stop(cancel)}"


def abandoned_reports(scene: Scene) -> str:
    data = scene.file(partial(heavy_inputs.many_groups, groups=100_000))
    with scene.watched():
        audit = f"/v1/audits/{upload(scene.heavy, data, **COUNTS).json()['id']}"
        scene.heavy.get(audit, headers={"Prefer": "wait=60"})
    stops = []
    for paths in (
        [f"{audit}/report"] * 45,
        [f"{audit}/report?min_group_size={size}" for size in range(1, 46)],
        [f"{audit}/groups.csv"] * 45,
    ):
        with ExitStack() as connections:
            with scene.watched():
                for path in paths:
                    connections.enter_context(scene.start(scene.heavy.build_request("GET", path)))
                time.sleep(0 if len(stops) == 0 else 4)
            stops.append(scene.time_to_stop(connections.close))
    first, again = (timed(partial(scene.heavy.get, f"{audit}/report"))[0] for _ in range(2))
    return f"left, and {max(stops)}; a report takes {first:.2f} s, and again {again:.3f} s"


def trickles(scene: Scene) -> str:
    headers = {"Content-Type": "application/json", "Content-Length": "100000"}
    request = scene.heavy.build_request("POST", "/v1/audits", headers=headers)

    def trickle(_: int) -> str:
        with scene.start(request) as connection:
            connection.settimeout(2)
            for _ in range(60):
                with suppress(TimeoutError):
                    return connection.recv(4096).split()[1].decode()
                with suppress(ConnectionError):
                    connection.send(b" ")
        return "no answer"

    with scene.watched(), ThreadPoolExecutor(32) as threads:
        seconds, statuses = timed(lambda: Counter(threads.map(trickle, range(32))))
    scene.expect(statuses["400"] >= 31, f"they got {statuses}")
    return f"dropped after {seconds:.0f} s"


CASES: dict[str, Callable[[Scene], str]] = {
    "Parquet: 50,000 values of 100,000 characters": partial(
        one_file, heavy_inputs.parquet_of_long_values, "memory_limit"
    ),
    "xlsx: 60,000 rows share a text of 32,000 characters": partial(
        one_file, heavy_inputs.workbook_with_a_shared_text, "memory_limit"
    ),
    "Arrow stream: 5 million values of 900 characters": partial(
        one_file, heavy_inputs.stream_of_long_values, "succeeded"
    ),
    "Arrow stream: 160 million rows, twice": partial(
        one_file, heavy_inputs.stream_of_many_rows, "succeeded", times=2
    ),
    "Gzipped JSON: one record of 33 million lists, twice": partial(
        one_file, heavy_inputs.one_huge_record, "line_too_long", times=2
    ),
    "Gzipped JSON: 33 million empty records, twice": partial(
        one_file, heavy_inputs.empty_records, "missing_column", times=2
    ),
    "The same, 30 times, abandoned": partial(abandoned_uploads, 30),
    "Two audits of 300,000 groups with guards": cancelled_audits,
    "100,000 groups: 45 requests each for one report, 45 reports and the CSV": abandoned_reports,
    "32 uploads that send a byte every 2 s": trickles,
}


def study(only: str = "", **settings: Any) -> Iterator[dict[str, Any]]:
    """A record for each case whose name has `only` in it. All share one service."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (rows := folder / "rows").mkdir()
        url, log = new_sqlite(folder), stack.enter_context((folder / "log").open("w"))
        with opened(database_url=url) as context:
            wanted = KeyRequest(role="write")
            made = [
                keys.create_key(context, keys.operator_of(name), wanted)["key"] for name in "ab"
            ]
        server = stack.enter_context(
            process(
                "serve", log=log, data_cap=CAP_BYTES, database_url=url, temp_dir=rows, **settings
            )
        )
        clients = [
            stack.enter_context(http_client(server.url, headers={"Authorization": f"Bearer {key}"}))
            for key in made
        ]
        new_scene = partial(
            Scene, Service(server.url, psutil.Process(server.pid)), folder, *clients
        )
        idle = new_scene()
        for _ in range(21):
            idle.visit()
        idle_seconds = statistics.median(idle.audits)
        for name, case in CASES.items():
            if only in name:
                scene = new_scene()
                with scene.service.weighed() as megabytes:
                    outcome = case(scene)
                scene.expect(max(scene.audits) <= max(5 * idle_seconds, 2), TOO_SLOW)
                scene.expect(not any(rows.iterdir()), "rows were left on disk")
                lines = (folder / "log").read_text().splitlines()
                scene.expect(all(line.startswith('{"') for line in lines), "the log is not JSON")
                yield {
                    "case": name,
                    "outcome": outcome,
                    "small audit when idle, s": round(idle_seconds, 3),
                    "slowest small audit, s": round(max(scene.audits), 2),
                    "slowest /readyz, s": round(max(scene.probes), 2),
                    "peak MB": round(max(megabytes)),
                    "faults": scene.faults,
                }


def cost_of_isolation(repeats: int = 500) -> dict[str, Any]:
    """Read and compute a small audit, in this process and in children by turns."""
    settings = Settings()
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "file")).write_bytes(SMALL_TABLE)
        sent = submission.Upload(file, json.dumps(synthetic.spec(16)).encode())

        def audit(run: Callable[[Callable[[], Any]], Any]) -> None:
            read = run(partial(submission._tally, settings, "a", sent))
            run(partial(execution.compute, read.spec.model_dump_json(), read.tally_file))

        def in_child(call: Callable[[], Any]) -> Any:
            return children.run(settings, "a", children.Activity("", ""), call)

        sides = partial(audit, lambda call: call()), partial(audit, in_child)
        (direct, _), (isolated, _) = race(repeats, *sides)
    return {
        "case": "The cost of isolation to an audit of 1,000 rows",
        "in this process, ms": round(direct * 1000, 1),
        "in children, ms": round(isolated * 1000, 1),
        "faults": [] if isolated - direct < 0.003 else ["it costs 3 ms or more"],
    }
