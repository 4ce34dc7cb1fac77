"""Kill processes while audits are submitted, and send the costliest requests beside small ones.

    python -m benchmarks.faults [--only kills|neighbours|isolation] [--case TEXT]
                                [--audits 1000] [--database sqlite|postgresql]

All servers are this script's own, on loopback. It exits 1 if any audit is lost, doubled or wrong,
if rows or processes are left behind, or if a target for time is missed.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import httpx
import psutil
import sqlalchemy as sa

from app.services.verification import verify
from app.storage import schema
from benchmarks import neighbours
from tests.postgres import Postgres, free_port
from tests.support import COMMAND, counts, environment, has_ended, http_client, opened, post

CLIENTS = 8
PATIENCE_SECONDS = 240
KILL_EVERY_SECONDS = (1.5, 4.0)


class Fleet:
    """Two API processes and some workers, each started again as soon as it is dead."""

    def __init__(self, postgres: Postgres | None, workers: int = 2, **settings: Any) -> None:
        self.ports = [free_port(), free_port()]
        self.commands = [["serve", "--no-worker", "--port", str(port)] for port in self.ports]
        self.commands += [["worker"]] * workers
        self.postgres, self.env = postgres, environment(**settings)
        self.children = [self._start(command) for command in self.commands]
        self.harm: Counter[str] = Counter()
        self.descendants: set[psutil.Process] = set()

    def _start(self, command: list[str]) -> subprocess.Popen[bytes]:
        quiet = subprocess.DEVNULL
        return subprocess.Popen([COMMAND, *command], env=self.env, stdout=quiet, stderr=quiet)

    def revive(self) -> None:
        for index, child in enumerate(self.children):
            if child.poll() is not None:
                self.children[index] = self._start(self.commands[index])

    def strike(self, chance: random.Random) -> None:
        blows = ["workers"] * (["worker"] in self.commands)
        blows += ["API processes", "children", "fork servers"]
        blows += ["database"] * bool(self.postgres)
        blow = blows[self.harm.total() % len(blows)]
        self._note_descendants()
        if self.postgres and blow == "database":
            self.postgres.stop()
            self.postgres.start()
            self.harm["database restarts"] += 1
            return
        if blow in ("workers", "API processes"):
            victim = self.children[2 * (blow == "workers") + chance.randrange(2)]
            victim.kill()
            victim.wait()
        else:
            fork_servers = [
                member
                for child in self.children
                for member in psutil.Process(child.pid).children()
                if _is_fork_server(member)
            ]
            victims = [child for server in fork_servers for child in server.children()]
            if blow != "children":  # processes that have just started have no fork server yet
                victims = chance.sample(fork_servers, min(1, len(fork_servers)))
            if not victims:
                return
            for member in victims:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        self.harm[f"blows at {blow}" if blow == "children" else f"{blow} killed"] += 1

    def _note_descendants(self) -> None:
        for child in self.children:
            with suppress(psutil.NoSuchProcess):
                self.descendants.update(psutil.Process(child.pid).children(recursive=True))

    def stop(self) -> None:
        self._note_descendants()
        for child in self.children:
            child.kill()
            child.wait()

    def orphans(self) -> int:
        """How many of the processes that the fleet was seen to start outlive it."""
        deadline = time.monotonic() + 30
        while not all(map(has_ended, self.descendants)) and time.monotonic() < deadline:
            time.sleep(0.1)
        return sum(not has_ended(member) for member in self.descendants)


def _is_fork_server(member: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return "forkserver" in " ".join(member.cmdline())
    return False


def case(number: int) -> dict[str, list[int]]:
    return {"helped": [number % 300, number // 300 + 50], "hurt": [number % 70, 10]}


def submit(ports: list[int], number: int, answered: threading.Event) -> tuple[str, int]:
    """The audit's id, and how many tries failed."""
    body = counts(**case(number), metadata={"number": str(number)})
    headers = {"Idempotency-Key": f"audit-{number}", "Prefer": "wait=1"}
    for failures in range(PATIENCE_SECONDS * 4):
        try:
            with http_client(f"http://127.0.0.1:{ports[(number + failures) % 2]}") as client:
                reply = post(client, body, headers)
            if reply.status_code not in (409, 503):
                answered.set()
                return reply.raise_for_status().json()["id"], failures
        except httpx.TransportError:
            pass
        time.sleep(0.25)
    raise TimeoutError(f"audit {number} was never accepted")


def submit_under_fire(
    fleet: Fleet, audits: int, seed: int, submit: Callable[..., tuple[str, int]] = submit
) -> list[tuple[str, int]]:
    chance, answered = random.Random(seed), threading.Event()
    with ThreadPoolExecutor(CLIENTS) as pool:
        futures = [pool.submit(submit, fleet.ports, n, answered) for n in range(audits)]
        while not all(future.done() for future in futures):
            # Strike only a fleet that has answered since the last blow, or it might never start.
            if answered.wait(1):
                fleet.strike(chance)
                fleet.revive()
                answered.clear()
                time.sleep(chance.uniform(*KILL_EVERY_SECONDS))
            fleet.revive()
        return [future.result() for future in futures]


def find_faults(url: str, ids: list[str], fleet: Fleet) -> tuple[list[str], float]:
    """What is wrong, and the longest time from acceptance to result."""
    with opened(database_url=url) as context:
        for _ in range(PATIENCE_SECONDS):
            with context.database.read() as connection:
                if not connection.execute(schema.jobs.select()).first():
                    break
            fleet.revive()
            time.sleep(1)
        with context.database.read() as connection:
            rows = connection.execute(
                sa.select(schema.audits, schema.results.c.result).outerjoin(schema.results)
            ).all()
            chained = list(connection.scalars(sa.select(schema.chain.c.subject_id)))
        faults = verify(context, recompute=True).faults
    if not sorted(ids) == sorted(row.id for row in rows) == sorted(chained):
        faults.append(f"{len(ids)} were accepted, {len(rows)} stored and {len(chained)} chained")
    stored = {row.id: row for row in rows if row.status == "succeeded"}
    for number, audit_id in enumerate(ids):
        groups = json.loads(stored[audit_id].result)["groups"] if audit_id in stored else []
        groups.sort(key=lambda group: group["group"]["g"])
        if {name: [group[name] for group in groups] for name in ("helped", "hurt")} != case(number):
            faults.append(f"audit {number} has no result, or another's")
    return faults, max(row.finished_at - row.created_at for row in stored.values()) / 1000


def study(database: str, audits: int, seed: int = 0, **settings: Any) -> dict[str, Any]:
    started = time.monotonic()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres()) if database == "postgresql" else None
        url = postgres.new_database() if postgres else f"sqlite:///{folder}/audits.db"
        fleet = Fleet(postgres, database_url=url, temp_dir=folder, **settings)
        stack.callback(fleet.stop)
        accepted = submit_under_fire(fleet, audits, seed)
        faults, slowest = find_faults(url, [audit_id for audit_id, _ in accepted], fleet)
        fleet.stop()
        if orphans := fleet.orphans():
            faults.append(f"{orphans} processes were left behind")
        if left := list(folder.glob("*/file")):
            faults.append(f"{len(left)} files of rows were left behind")
    return {
        "database": database,
        "audits": audits,
        **fleet.harm,
        "requests retried": sum(failures for _, failures in accepted),
        "longest from acceptance to result, s": round(slowest, 1),
        "seconds": round(time.monotonic() - started),
        "faults": faults,
    }


def studies(options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    if options.only in (None, "isolation"):
        yield neighbours.cost_of_isolation()
    if options.only in (None, "neighbours"):
        yield from neighbours.study(options.case)
    if options.only in (None, "kills"):
        for database in [options.database] if options.database else ["sqlite", "postgresql"]:
            yield study(database, options.audits, options.seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["kills", "neighbours", "isolation"])
    parser.add_argument("--case", default="", help="a part of the name of a neighbour's case")
    parser.add_argument("--audits", type=int, default=1000)
    parser.add_argument("--database", choices=["sqlite", "postgresql"])
    parser.add_argument("--seed", type=int, default=0)
    failed = False
    for outcome in studies(parser.parse_args()):
        print(json.dumps(outcome, indent=2), flush=True)
        failed |= bool(outcome["faults"])
    sys.exit(failed)
