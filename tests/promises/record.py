"""Record this version's interface and stored formats, for all later versions to honour.

python -m tests.promises.record
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from app.services.audits import execution
from app.services.runtime import leases
from app.services.verification import verify
from bop_audit.version import __version__
from tests.promises.layouts import record_layouts
from tests.promises.second_project import record_second_project
from tests.support import ROOT, bearer, running_service, upload

RELEASES = Path(__file__).with_name("releases")
EXAMPLE = (ROOT / "examples" / "screening.csv").read_bytes()
SPEC = {"groups": ["sex", "age"], "model": {"name": "screening", "version": "1"}}
# Its tally holds every kind of table that a tally file of version 1 can.
RICH_SPEC = {
    "groups": ["sex"],
    "metric": "squared_error",
    "threshold": 0.5,
    "envy": {"columns": {"as_male": {"sex": "male"}}},
    "tradeoff": {"score": "score", "gammas": [0.04], "split": {"column": "age", "fit": "18-39"}},
}
RECEIVER = {"url": "http://127.0.0.1:9", "secret": "A" * 32}


def with_more_columns(table):
    header, *lines = table.decode().splitlines()
    more = [f"{line},{line[-3]},{0.2 + 0.6 * int(line[-1])}" for line in lines]
    return "\n".join([f"{header},as_male,score", *more]).encode()


def record(folder, scratch):
    projects = {"default": {"webhooks": {"portal": RECEIVER}}}
    url = f"sqlite:///{scratch}/db"
    with running_service(worker=False, database_url=url, projects=projects) as client:
        client.headers.update(key := bearer(client, "admin"))

        def submit(table, spec, run=True, **headers):
            audit = (
                upload(client, table, {"Prefer": "wait=0", **headers}, **spec)
                .raise_for_status()
                .json()
            )
            if run:
                execution.run_audit(client.context, leases.claim(client.context, "audit"))
            return f"/v1/audits/{audit['id']}"

        plain = submit(EXAMPLE, SPEC, **{"Idempotency-Key": "recorded"})
        rich = submit(with_more_columns(EXAMPLE), RICH_SPEC)
        for name, path in (("plain", plain), ("rich", rich)):
            (folder / f"{name}.tally").write_bytes(client.get(f"{path}/tally").content)
        expected = {"key": key, "rich": client.get(rich).json()}
        expected["rich"]["result"]["tradeoff"].pop("thresholds")
        client.delete(rich)
        expected["second"] = record_second_project(client, submit, folder)
        client.headers.update(key)
        client.post(f"{submit(EXAMPLE, SPEC, run=False)}/cancel")
        expected |= {"queued": submit(EXAMPLE, SPEC, run=False), "plain": client.get(plain).json()}
        found = verify(client.context, recompute=True)
        expected |= {"head": found.head, "chain": [found.entries, found.recomputed]}
        (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        document = client.get("/openapi.json").json()
        (folder / "openapi.json").write_text(json.dumps(document, indent=1) + "\n")
    with closing(sqlite3.connect(f"{scratch}/db")) as database:
        (folder / "database.sql").write_text("\n".join(database.iterdump()) + "\n")


if __name__ == "__main__":
    (RELEASES / __version__).mkdir(parents=True)  # a release is recorded once, and never again
    with tempfile.TemporaryDirectory() as scratch:
        record(RELEASES / __version__, scratch)
    record_layouts(RELEASES / __version__)
