import itertools
import shutil
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sa

from app.services.audits import execution
from app.services.runtime import leases
from app.services.verification import verify
from app.storage import schema
from app.storage.jobs import LeaseLost
from app.worker.loop import Worker
from bop_audit.errors import Unavailable
from tests.support import (
    bearer,
    enqueue,
    eventually,
    has_ended,
    http_client,
    paused_upload,
    post,
    process,
)

RECEIVER = {"url": "http://127.0.0.1:9/never-called", "secret": "whsec_" + "A" * 32}
WITH_EVENTS = {"default": {"webhooks": {"portal": RECEIVER}}}


def contents(context):
    with context.database.read() as connection:
        return {t.name: connection.execute(t.select()).all() for t in schema.metadata.sorted_tables}


def expire_leases(context):
    with context.database.write() as connection:
        connection.execute(schema.jobs.update().values(due_at=0))


def status(client, audit_id, wait=0):
    return client.get(f"/v1/audits/{audit_id}", headers={"Prefer": f"wait={wait}"}).json()["status"]


@contextmanager
def failing_at(context, step):
    """Fail the database's `step`-th statement or commit. Gives the list of failures made."""
    steps, failures = itertools.count(), []

    def fail(*_):
        if next(steps) == step:
            failures.append(step)
            raise sa.exc.OperationalError("injected", None, OSError())

    def commit(connection):
        try:
            fail()
        except sa.exc.OperationalError:
            connection.rollback()  # as the server does when a commit fails
            raise
        real_commit(connection)

    engine = context.database.engine
    real_commit, engine.dialect.do_commit = engine.dialect.do_commit, commit
    sa.event.listen(engine, "before_cursor_execute", fail)
    try:
        yield failures
    finally:
        sa.event.remove(engine, "before_cursor_execute", fail)
        engine.dialect.do_commit = real_commit


def test_a_failure_at_any_step_of_submit_leaves_the_audit_whole_or_absent(serve, database_url):
    client = serve(database_url=database_url, worker=False)
    outcomes = []
    for step in range(40):
        before = len(contents(client.context)["audits"])
        headers = {"Prefer": "respond-async", "Idempotency-Key": f"k{step}"}
        with failing_at(client.context, step) as failures:
            reply = post(client, headers=headers)
        if not failures:
            break
        tables = contents(client.context)
        bound = [key for key in tables["idempotency_keys"] if key.audit_id]
        assert reply.status_code == 503
        assert len(tables["audits"]) == len(tables["tallies"]) == len(tables["jobs"]) == len(bound)
        outcomes.append(len(bound) - before)
        assert ("location" in reply.headers) == bool(outcomes[-1])
        assert post(client, headers=headers).status_code == 202
        assert len(contents(client.context)["audits"]) == before + 1
    assert reply.status_code == 202
    assert outcomes.count(0) >= 8
    assert outcomes[-1] == 1


def test_a_failure_at_any_step_of_finish_writes_nothing(serve, database_url):
    client = serve(database_url=database_url, worker=False, projects=WITH_EVENTS)
    context, audit_id = client.context, enqueue(client)
    lease = leases.claim(context, "audit")
    before = contents(context)
    for step in range(40):
        try:
            with failing_at(context, step):
                execution.run_audit(context, lease)
            break
        except Unavailable:
            assert contents(context) == before
    assert step >= 12
    assert status(client, audit_id) == "succeeded"
    assert len(contents(context)["deliveries"]) == 1
    assert verify(context).faults == []


@pytest.mark.parametrize("how", ["taken", "finished", "cancelled"])
def test_a_worker_that_lost_its_lease_writes_nothing(serve, database_url, how):
    client = serve(database_url=database_url, worker=False)
    context, audit_id = client.context, enqueue(client)
    stale = leases.claim(context, "audit")
    assert status(client, audit_id) == "running"
    assert leases.claim(context, "audit") is None
    if how == "cancelled":
        client.post(f"/v1/audits/{audit_id}/cancel")
    else:
        expire_leases(context)
        fresh = leases.claim(context, "audit")
    if how == "finished":
        execution.run_audit(context, fresh)
    if how != "taken":
        enqueue(client)  # a new job must not inherit the old one's id
        leases.claim(context, "audit")
    before = contents(context)

    for write in (execution.run_audit, execution.fail_audit, leases.renew):
        with pytest.raises(LeaseLost):
            write(context, stale)
    with pytest.raises(LeaseLost):
        leases.hand_back(context, stale, at_fault=True)
    assert contents(context) == before


def test_a_job_that_keeps_killing_workers_fails_in_the_end(serve, database_url):
    client = serve(database_url=database_url, worker=False, max_attempts=3)
    audit_id = enqueue(client)
    for _ in range(3):
        leases.claim(client.context, "audit")
        expire_leases(client.context)

    with Worker(client.context).running():
        assert status(client, audit_id, wait=60) == "failed"
    audit = client.get(f"/v1/audits/{audit_id}").json()
    assert (audit["error"]["code"], audit["result"]) == ("attempts_exhausted", None)
    assert verify(client.context).faults == []


def test_a_job_that_keeps_crashing_fails_and_spares_the_rest(serve):
    client = serve(worker=False, max_attempts=2)
    broken = enqueue(client)
    with client.context.database.write() as connection:
        connection.execute(schema.tallies.update().values(file=b"rot"))
    sound = enqueue(client)

    with Worker(client.context).running():
        assert (status(client, broken, 60), status(client, sound, 60)) == ("failed", "succeeded")


@pytest.fixture
def slow_job(gate, monkeypatch):
    gate.before(monkeypatch, "compute", only="slow")
    return gate


def test_a_long_job_keeps_its_lease_and_holds_up_no_other(serve, database_url, slow_job):
    client = serve(database_url=database_url, lease_seconds=2)
    slow = enqueue(client, metadata={"slow": ""})
    [job] = eventually(lambda: [job for job in contents(client.context)["jobs"] if job.leased])

    [renewed] = eventually(
        lambda: [later for later in contents(client.context)["jobs"] if later.due_at > job.due_at]
    )
    assert renewed.attempt == 1
    assert post(client).json()["status"] == "succeeded"
    assert status(client, slow) == "running"
    slow_job.open()
    assert status(client, slow, wait=60) == "succeeded"


def test_a_stopping_worker_hands_back_what_it_cannot_finish(serve, database_url, slow_job):
    client = serve(database_url=database_url, worker=False, shutdown_seconds=0.2)
    audit_id = enqueue(client, metadata={"slow": ""})
    with Worker(client.context).running():
        eventually(slow_job.came)

    assert status(client, audit_id) == "queued"
    assert leases.claim(client.context, "audit").tries == 1
    assert eventually(lambda: not slow_job.alive(), 30)


def test_the_project_with_the_fewest_running_jobs_goes_next(serve, database_url):
    client = serve(database_url=database_url, worker=False)
    client.headers.update(bearer(client, project="busy"))
    busy = [enqueue(client) for _ in range(3)]
    first = leases.claim(client.context, "audit").subject
    client.headers.update(bearer(client, project="late"))
    late = enqueue(client)

    rest = [leases.claim(client.context, "audit").subject for _ in range(3)]
    assert [first, *rest] == [busy[0], late, *busy[1:]]


@pytest.mark.full
def test_processes_start_together_and_stop_cleanly_on_sigterm(database_url):
    with (
        process("worker", database_url=database_url) as worker,
        process("migrate", database_url=database_url) as migration,
        process("serve", "--no-worker", database_url=database_url) as api,
        http_client(api.url) as client,
    ):
        assert post(client).json()["result"]["verdict"] == "certified"
        for child in (worker, api):
            child.send_signal(signal.SIGTERM)
        assert [child.wait(60) for child in (worker, api, migration)] == [0, 0, 0]


@pytest.mark.full
def test_serve_replaces_what_is_killed_and_leaves_no_process_or_row_when_killed(
    tmp_path, monkeypatch
):
    (tmp_path / "app.py").write_text("raise SystemExit('a package of the user was imported')")
    (rows := tmp_path / "rows").mkdir()
    monkeypatch.chdir(tmp_path)
    with process("serve", temp_dir=rows) as server, http_client(server.url) as client:
        api = psutil.Process(server.pid)
        assert client.get("/readyz").status_code == 200
        eventually(lambda: len(api.children()) == 2)
        first = api.children()  # multiprocessing's fork server and tracker
        for child in first:
            child.kill()
        eventually(lambda: all(map(has_ended, first)))
        assert post(client).json()["status"] == "succeeded"

        with paused_upload(client):
            eventually(lambda: list(rows.glob("*/file")))
            family = api.children(recursive=True)
            server.kill()
            eventually(lambda: all(map(has_ended, family)))
        assert len(family) >= 3  # a fork server, a tracker and a child
        assert list(rows.iterdir()) == []


@pytest.mark.full
def test_children_still_start_once_the_fork_servers_socket_is_removed(tmp_path, monkeypatch):
    with tempfile.TemporaryDirectory() as short:  # a socket's path has at most 107 bytes
        monkeypatch.setenv("TMPDIR", short)
        settings = {"database_url": f"sqlite:///{tmp_path}/db"}
        with process("serve", **settings) as server, http_client(server.url) as client:
            eventually(lambda: len(list(Path(short).glob("*/listener-*"))) == 1)
            for folder in Path(short).iterdir():
                shutil.rmtree(folder)
            assert post(client).json()["status"] == "succeeded"
            server.terminate()
            assert server.wait(60) == 0
