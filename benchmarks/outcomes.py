"""Time and memory for long form, queries, censored times and experiments, and the console's lists.

python -m benchmarks.outcomes
"""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import sqlalchemy as sa

from app.services.runtime.logs import configure_logs
from app.storage import schema
from benchmarks.study import heading, row
from tests.postgres import Postgres, find_programs
from tests.support import COMMAND, post, running_service

BY_ARM = {"arm": "arm", "value": "value"}
SPECS = {
    "Long form": {"metric": "score", "columns": BY_ARM, "join_on": "id", "value_range": [0, 1]},
    "An experiment": {
        "metric": "score",
        "columns": BY_ARM,
        "allocation": 0.5,
        "value_range": [0, 1],
    },
    "Time to an event": {"columns": {"time": "time", "event": "label"}, "horizon": 1},
}
QUERY = (
    "SELECT i % 8 AS g, (random() < 0.3)::int AS label, random() AS generic, random() AS "
    "personalized FROM generate_series(1, {}) i"
)


def table(rows):
    random, at = np.random.default_rng(0), np.arange(rows)
    numbers = {name: random.random(rows) for name in ("value", "generic", "personalized")}
    arm = pl.Series(["generic", "personalized"]).gather(at % 2)
    columns = {"id": at // 2, "g": at // 2 % 8, "arm": arm, "time": random.exponential(2, rows)}
    return pl.DataFrame(columns | numbers | {"label": random.integers(0, 2, rows)})


def command(*arguments):
    """Seconds and peak memory of the command, with its start."""
    started = time.perf_counter()
    with subprocess.Popen([COMMAND, "audit", *arguments], stdout=subprocess.DEVNULL) as process:
        peak = 0
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max(
                peak, int(status.partition("VmHWM:")[2].split()[0]) if "VmHWM" in status else 0
            )
            time.sleep(0.02)
    assert process.returncode in (0, 3, 4)
    return f"{time.perf_counter() - started:.1f} s, {peak / 2**20:.2f} GB"


def layouts(folder, sizes=(10**6, 10**7)):
    heading("Table", *(f"{size:,} rows" for size in sizes))
    for size in sizes:
        table(size).write_parquet(folder / f"{size}.parquet")
    for name, spec in SPECS.items():
        (folder / "spec.json").write_text(json.dumps(spec | {"groups": ["g"]}))
        row(
            name,
            *(
                command(folder / f"{size}.parquet", "--spec", folder / "spec.json")
                for size in sizes
            ),
        )
    if find_programs() is None:
        return
    with Postgres() as server:
        url = server.new_database()
        row(
            "A PostgreSQL query",
            *(
                command("--sql", url, QUERY.format(size), "--groups", "g", "--metric", "brier")
                for size in sizes
            ),
        )


def console(folder, audits=100_000):
    """One real audit's record is copied, under 1,000 models of 100 versions."""
    with running_service(database_url=f"sqlite:///{folder}/a.db") as service:
        post(service, model={"name": "first", "version": "1"})
        with service.context.database.write() as connection:
            first = connection.execute(sa.select(schema.audits)).one()._asdict()
            copies = [
                first
                | {
                    "serial": at + 2,
                    "id": f"{at:036}",
                    "created_at": at,
                    "model_name": f"m{at % 1000}",
                    "model_version": str(at),
                }
                for at in range(audits)
            ]
            connection.execute(schema.audits.insert(), copies)
        heading("Page", f"Median of 9, with {audits:,} audits")
        for path in (
            "/",
            "/audits",
            "/audits?review=pending",
            "/audits?action=keep_generic",
            "/audits?model=m7",
            "/models",
            "/model?name=m7",
            "/monitors",
            "/admin",
        ):
            seconds = [
                service.get(path).raise_for_status().elapsed.total_seconds() for _ in range(9)
            ]
            row(f"`{path}`", f"{1000 * statistics.median(seconds):.0f} ms")


if __name__ == "__main__":
    configure_logs("error")
    with tempfile.TemporaryDirectory() as scratch:
        layouts(Path(scratch))
        console(Path(scratch))
