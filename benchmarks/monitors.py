"""Kill processes while a monitor is fed, and time a young monitor against an old one.

    python -m benchmarks.monitors [--only kills|cost] [--batches N] [--database sqlite|postgresql]

All servers are this script's own, on loopback, and all batches are synthetic. It exits 1 if a
batch is lost or doubled.
"""

import argparse
import json
import statistics
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from app.services.audits.submission import Upload
from app.services.keys import Caller, Role
from app.services.monitors import batches as adding
from app.services.monitors import computing, stored
from app.services.runtime.logs import configure_logs
from app.services.verification import verify
from benchmarks.faults import PATIENCE_SECONDS, Fleet, submit_under_fire
from bop_audit import make_tally
from tests.app.monitoring import COUNTED, open_monitor, send
from tests.bop_audit.monitors.watching import counts, drawn
from tests.postgres import Postgres
from tests.support import http_client, opened, running_service

TIMINGS = 40


@contextmanager
def new_database(database: str) -> Iterator[tuple[str, Postgres | None, Path]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres()) if database == "postgresql" else None
        yield postgres.new_database() if postgres else f"sqlite:///{folder}/db", postgres, folder


def send_twice(ports: list[int], number: int, answered: threading.Event) -> tuple[str, int]:
    """The status, and the failed tries. Each batch has two senders, at different processes."""
    batch = number // 2
    for failures in range(PATIENCE_SECONDS * 4):
        try:
            with http_client(f"http://127.0.0.1:{ports[(number + failures) % 2]}") as client:
                reply = open_monitor(client)
                if reply.is_success:
                    reply = send(client, batch, counts({"a": (batch, 3)}, rows=100_000))
            if reply.status_code != 503:
                answered.set()
                return str(reply.raise_for_status().status_code), failures
        except httpx.TransportError:
            pass
        time.sleep(0.25)
    raise TimeoutError(f"batch {batch} was never counted")


def kills(database: str, batches: int = 500, seed: int = 0) -> dict[str, Any]:
    started = time.monotonic()
    with new_database(database) as (url, postgres, folder), ExitStack() as stack:
        fleet = Fleet(postgres, workers=0, database_url=url, temp_dir=folder)
        stack.callback(fleet.stop)
        answers = submit_under_fire(fleet, 2 * batches, seed, send_twice)
        fleet.stop()
        with opened(database_url=url) as context:
            found = verify(context, recompute=True)
            [group] = json.loads(stored.get_monitor(context, "default", "m").standing)["groups"]
        faults = found.faults
        counted = found.recomputed, group["rows"], round(group["gain"] * group["rows"])
        if counted != (batches, 100_000 * batches, sum(range(batches)) - 3 * batches):
            faults.append(f"the batches, rows and net gain are {counted}")
        if any(answers[at][0] == answers[at + 1][0] == "201" for at in range(0, len(answers), 2)):
            faults.append("both senders of a batch were told that they had added it")
        if fleet.orphans() or list(folder.glob("*/*")):
            faults.append("processes or files of rows were left behind")
    return {
        "database": database,
        "batches": batches,
        **fleet.harm,
        "requests retried": sum(failures for _, failures in answers),
        "seconds": round(time.monotonic() - started),
        "faults": faults,
    }


def cost(database: str, batches: int = 10_000) -> dict[str, Any]:
    """Median milliseconds. The monitors take turns, so other work on the machine slows both."""
    rng, gains = np.random.default_rng(0), dict.fromkeys("abcdefgh", 0.02)
    ages, seconds = {"young": 10, "middling": 100, "old": batches}, defaultdict(list)
    with new_database(database) as (url, _, _), running_service(False, database_url=url) as client:
        for name, age in ages.items():
            open_monitor(client, name).raise_for_status()
            for number in range(age - 1):
                _add_directly(client, name, f"earlier-{number}", drawn(rng, gains))
        for number in range(TIMINGS):
            for name in ages:
                started = time.perf_counter()
                send(client, number, drawn(rng, gains), name).raise_for_status()
                added = time.perf_counter()
                client.get(f"/v1/monitors/{name}/report").raise_for_status()
                seconds[f"a batch, from number {ages[name]:,}"].append(added - started)
                seconds[f"the report, from number {ages[name]:,}"].append(
                    time.perf_counter() - added
                )
        with client.context.database.read() as connection:
            sizes = (
                "SELECT avg(length(tally) + length(point) + length(outcome)) FROM monitor_batches"
            )
            stored_bytes = round(connection.exec_driver_sql(sizes).scalar_one())
    medians = {
        what: round(1000 * statistics.median(each)) for what, each in sorted(seconds.items())
    }
    return {"database": database, **medians, "bytes of a batch": stored_bytes, "faults": []}


def _add_directly(client: httpx.Client, name: str, batch: str, table: dict[str, Any]) -> None:
    """Store what a request would, without the trips through HTTP and child processes."""
    with client.context.database.read() as connection:
        row = stored.require(connection, "default", name, "state")
    tally = make_tally(table, **COUNTED).to_bytes()
    terms, settings = computing.terms_of(row), client.context.settings
    computed = computing.advance(terms, row.attempt, row.state, batch, tally, settings)
    caller, upload = Caller("default", Role.ADMIN, None), Upload(Path(batch), None)
    sent = adding._Sent(caller, batch, upload, tally, [batch])
    assert adding._commit(client.context, row, sent, computed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["kills", "cost"])
    parser.add_argument("--batches", type=int)
    parser.add_argument("--database", choices=["sqlite", "postgresql"])
    configure_logs("error")
    options, failed = parser.parse_args(), False
    for study in (kills, cost):
        for database in [options.database] if options.database else ["sqlite", "postgresql"]:
            if options.only in (None, study.__name__):
                outcome = study(database, *filter(None, [options.batches]))
                print(json.dumps(outcome, indent=2), flush=True)
                failed |= bool(outcome["faults"])
    sys.exit(failed)
