"""Many small requests, on each database."""

import itertools
import random
import statistics
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx

from app.storage import schema
from benchmarks import synthetic
from benchmarks.harness import Line, Service, new_sqlite, started, timed
from tests.postgres import Postgres, find_programs
from tests.support import http_client, opened, upload

CLIENTS = 8
TARGETS = {"SQLite": 100, "PostgreSQL": 50}


@contextmanager
def _databases(folder: Path) -> Iterator[dict[str, str]]:
    if find_programs() is None:
        print("PostgreSQL's programs were not found, so only SQLite is measured.")
        yield {"SQLite": new_sqlite(folder)}
        return
    with Postgres(fsync=True) as postgres:
        yield {"SQLite": new_sqlite(folder), "PostgreSQL": postgres.new_database()}


def _submit_many(service: Service, audits: int) -> int:
    """How many did not come back finished."""
    tables = [synthetic.table(1000, seed=seed).write_csv().encode() for seed in range(64)]

    def one_client(first: int) -> int:
        with http_client(service.url) as client:
            mine = (tables[number % len(tables)] for number in range(first, audits, CLIENTS))
            replies = (upload(client, table, **synthetic.spec(16)) for table in mine)
            return sum(b'"status":"succeeded"' not in reply.content[:200] for reply in replies)

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(one_client, range(CLIENTS)))


def idle_memory(folder: Path, _quick: bool) -> Iterator[Line]:
    with started(folder) as service:
        megabytes = service.megabytes()
    yield Line("Memory when idle", f"{megabytes:.0f} MB", "0.3 GB", megabytes <= 300)


def small_audits(folder: Path, quick: bool) -> Iterator[Line]:
    tenth = 10 if quick else 200
    with _databases(folder) as databases:
        for name, url in databases.items():
            with started(folder, url) as service:
                first, failed = timed(partial(_submit_many, service, tenth))
                early = service.megabytes()
                rest, failed_later = timed(partial(_submit_many, service, 9 * tenth))
                late = service.megabytes()
            rate, failed = 10 * tenth / (first + rest), failed + failed_later
            yield Line(
                f"{10 * tenth:,} audits of 1,000 rows, {CLIENTS} clients, {name}",
                f"{rate:.0f} a second, {failed} failed; {early:.0f} MB after a tenth, "
                f"{late:.0f} MB at the end",
                f"{TARGETS[name]} a second",
                rate >= TARGETS[name] and failed == 0 and late < 1.2 * early,
            )


def _store_copies(url: str, copies: int) -> list[str]:
    """Copies of the warm-up audit's record and result, under 500 model names."""
    ids = [str(uuid.uuid4()) for _ in range(copies)]
    with opened(database_url=url) as context, context.database.write() as connection:
        audit = connection.execute(schema.audits.select()).one()._asdict()
        result = connection.execute(schema.results.select()).one().result
        del audit["serial"]
        for start in range(0, copies, 5000):
            batch = list(enumerate(ids[start : start + 5000], start))
            rows = [
                audit
                | {"id": i, "model_name": f"m{n % 500}", "created_at": audit["created_at"] - n}
                for n, i in batch
            ]
            connection.execute(schema.audits.insert(), rows)
            results = [{"audit_id": audit_id, "result": result} for _, audit_id in batch]
            connection.execute(schema.results.insert(), results)
        connection.exec_driver_sql("ANALYZE" if url.startswith("postgresql") else "SELECT 1")
    return ids


def _probe(client: httpx.Client, ids: list[str]) -> Iterator[tuple[str, float]]:
    chance = random.Random(0)
    while True:
        for kind, path in (
            ("calculators", "/v1/limits/testing?rows=8e9&epsilon=0.01&attributes=18"),
            ("calculators", "/v1/limits/estimation?rows=8e9&mse=0.0025"),
            (
                "calculators",
                f"/v1/limits/plan?groups={chance.randint(1, 64)}&gain=0.02&disagreement=0.1",
            ),
            ("get", f"/v1/audits/{chance.choice(ids)}"),
            ("list", f"/v1/audits?cursor={chance.choice(ids)}"),
            ("list", f"/v1/audits?model=m{chance.randrange(500)}"),
            ("list", "/v1/audits?verdict=violated"),
        ):
            seconds, reply = timed(partial(client.get, path))
            reply.raise_for_status()
            yield kind, seconds


def reads_under_load(folder: Path, quick: bool) -> Iterator[Line]:
    stored, uploads = (2000, 3) if quick else (100_000, 8)
    rows = 2_000_000 if quick else 10_000_000
    large = synthetic.write(folder, "csv", rows)
    with _databases(folder) as databases:
        for name, url in databases.items():
            with started(folder, url) as service, http_client(service.url) as client:
                probes = _probe(client, _store_copies(url, stored))
                with ThreadPoolExecutor(1) as pool:
                    spec = synthetic.spec(16)
                    work = [pool.submit(service.upload, large, spec) for _ in range(uploads)]
                    times = list(
                        itertools.takewhile(lambda _, last=work[-1]: not last.done(), probes)
                    )
                    for future in work:
                        future.result()
            p99 = {
                kind: statistics.quantiles(
                    [s for k, s in times if k == kind], n=100, method="inclusive"
                )[98]
                for kind in ("calculators", "get", "list")
            }
            yield Line(
                f"Reads with {stored:,} audits stored and uploads of {rows:,} rows, {name}",
                "p99: " + ", ".join(f"{kind} {s * 1000:.0f} ms" for kind, s in p99.items()),
                "100 ms",
                max(p99.values()) < 0.1,
            )
