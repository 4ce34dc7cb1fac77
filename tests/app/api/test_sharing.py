"""No request harms another, and work that nobody wants is stopped."""

import gzip
import http.client
import json
import os
import select
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import pytest

from app.services import reports
from app.services.audits import execution, stored, submission
from app.storage import schema
from tests.app import tasks
from tests.support import (
    bearer,
    counts,
    enqueue,
    eventually,
    paused_upload,
    post,
    running_service,
    upload,
)


@contextmanager
def sent(client, method, path, body=None, **headers):
    """A request whose connection is closed at the end of the block."""
    connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
    with closing(connection):
        connection.request(method, path, body, {"Content-Type": "application/json", **headers})
        yield connection


def finished(client, audit_id, **headers):
    return client.get(f"/v1/audits/{audit_id}", headers={"Prefer": "wait=60", **headers}).json()


def jobs_of(client):
    with client.context.database.read() as connection:
        return connection.execute(schema.jobs.select().order_by(schema.jobs.c.id)).all()


def test_a_small_file_that_swells_is_refused_and_leaves_nothing(serve, tmp_path):
    client = serve(temp_dir=tmp_path, child_memory_bytes=2**28)
    # A record with four million members takes some hundreds of megabytes once parsed.
    swelling = gzip.compress(b'[{"g": [%b[]]}]' % (b"[]," * 2**22), 1)

    refusal = upload(client, swelling, groups=["g"])
    assert (refusal.status_code, refusal.json()["code"]) == (413, "memory_limit")
    assert "bop-audit tally" in refusal.json()["detail"]
    assert list(tmp_path.iterdir()) == []
    assert post(client).json()["result"]["verdict"] == "certified"


@pytest.mark.parametrize(
    ("task", "status"),
    [(tasks.panic, 422), (partial(tasks.die, signal.SIGKILL), 503)],
)
def test_a_reader_that_dies_is_one_error_and_the_retry_succeeds(client, monkeypatch, task, status):
    once = {"Idempotency-Key": f"after-{status}"}
    with monkeypatch.context() as patch:
        patch.setattr(submission, "_tally", task)
        refusal = post(client, headers=once)
    assert (refusal.status_code, "PRIVATE" in refusal.text) == (status, False)
    assert post(client, headers=once).status_code == 201


def test_reading_stops_when_the_sender_leaves(serve, gate, monkeypatch, tmp_path):
    client = serve(temp_dir=tmp_path)
    gate.before(monkeypatch, "_tally")
    with sent(client, "POST", "/v1/audits", json.dumps(counts())):
        eventually(gate.came)
    eventually(lambda: not gate.alive() and not list(tmp_path.iterdir()), 30)
    assert client.get("/v1/audits").json()["items"] == []


def test_reading_that_outlasts_a_shutdown_is_told_to_retry(gate, monkeypatch, tmp_path):
    gate.before(monkeypatch, "_tally")
    settings = {"database_url": f"sqlite:///{tmp_path}/db", "shutdown_seconds": 0.1}
    with ExitStack() as connections:
        with running_service(worker=False, **settings) as client:
            body = json.dumps(counts())
            connection = connections.enter_context(sent(client, "POST", "/v1/audits", body))
            eventually(gate.came)
        reply = connection.getresponse()
        assert (reply.status, json.load(reply)["code"]) == (503, "stopping")
    assert eventually(lambda: not gate.alive(), 30)


@pytest.mark.parametrize("how", ["cancelled", "taken"])
def test_computing_stops_when_the_job_is_lost(serve, database_url, gate, monkeypatch, how):
    client = serve(database_url=database_url, lease_seconds=600)
    gate.before(monkeypatch, "compute")
    audit_id = enqueue(client)
    eventually(gate.came)
    if how == "cancelled":
        client.post(f"/v1/audits/{audit_id}/cancel")
    else:
        with client.context.database.write() as connection:
            connection.execute(schema.jobs.update().values(attempt=2))
    assert eventually(lambda: not gate.alive(), 30)


def test_an_audit_whose_child_is_killed_is_computed_again(serve, gate, monkeypatch):
    client = serve()
    gate.before(monkeypatch, "compute")
    audit_id = enqueue(client)
    os.kill(eventually(gate.came)[0], signal.SIGKILL)
    eventually(lambda: len(gate.came()) == 2)
    gate.open()
    assert finished(client, audit_id)["result"]["verdict"] == "certified"


@pytest.mark.parametrize(
    ("task", "code"),
    [(tasks.swell, "memory_limit"), (partial(tasks.die, signal.SIGKILL), "attempts_exhausted")],
)
def test_an_audit_that_never_fits_fails(serve, monkeypatch, task, code):
    client = serve(child_memory_bytes=2**28, max_attempts=2)
    monkeypatch.setattr(execution, "compute", task)
    audit = post(client).json()
    assert (audit["status"], audit["error"]["code"], audit["result"]) == ("failed", code, None)


def test_large_audits_queue_behind_each_other_and_small_ones_pass(
    serve, database_url, gate, monkeypatch
):
    client = serve(database_url=database_url, worker_threads=1, small_work_seconds=0.02)
    gate.before(monkeypatch, "compute", only="slow")
    client.headers.update(bearer(client))
    large = [enqueue(client, metadata={"slow": ""}) for _ in range(3)]
    waiting = eventually(
        lambda: (
            len(found := [j for j in jobs_of(client) if j.large and not j.leased]) == 2 and found
        )
    )
    assert [job.tries for job in waiting] == [0, 0]
    assert len(eventually(gate.alive)) == 1

    assert post(client, headers=bearer(client, project="other")).status_code == 201
    gate.open()
    assert [finished(client, audit_id)["status"] for audit_id in large] == ["succeeded"] * 3


def test_one_project_cannot_fill_the_uploads_or_the_queue_for_another(serve, tmp_path):
    client = serve(worker=False, max_concurrent_uploads=1, max_queued_jobs=1, temp_dir=tmp_path)
    ours, theirs = (
        {**bearer(client, project=name), "Prefer": "respond-async"} for name in ("ours", "theirs")
    )
    assert post(client, headers=theirs).status_code == 202
    with paused_upload(client, **theirs):
        eventually(lambda: list(tmp_path.iterdir()))
        assert post(client, headers=ours).status_code == 202
        assert post(client, headers=ours).json()["code"] == "queue_full"


def test_an_upload_that_trickles_is_dropped(serve):
    client = serve(worker=False, upload_idle_seconds=0.3)
    with sent(client, "POST", "/v1/audits", b" ", **{"Content-Length": 10**6}) as slow:
        for _ in range(200):
            if select.select([slow.sock], [], [], 0.05)[0]:
                break
            slow.send(b" ")
        else:
            pytest.fail("it was not dropped while it kept sending")
        reply = slow.getresponse()
        assert (reply.status, json.load(reply)["code"]) == (400, "body_incomplete")


def test_a_report_is_rendered_once_and_kept_only_for_those_who_may_see_it(serve, gate, monkeypatch):
    client = serve()
    client.headers.update(bearer(client, "admin"))
    audit = f"/v1/audits/{post(client).json()['id']}"
    gate.before(monkeypatch, "_render")
    with ThreadPoolExecutor(4) as pool:
        replies = [pool.submit(client.get, f"{audit}/report") for _ in range(4)]
        eventually(gate.came)
        gate.open()
    pages = {reply.result().text for reply in replies} | {client.get(f"{audit}/report").text}
    assert ([page[:15] for page in pages], len(gate.came())) == (["<!doctype html>"], 1)

    assert client.get(f"{audit}/report?min_group_size=2000").text not in pages
    assert client.get(f"{audit}/report", headers=bearer(client, project="b")).status_code == 404
    client.delete(audit)
    assert client.get(f"{audit}/report").json()["code"] == "audit_erased"


def test_rendering_stops_when_its_last_reader_leaves(client, gate, monkeypatch):
    path = f"/v1/audits/{post(client).json()['id']}/report"
    gate.before(monkeypatch, "_render")
    with sent(client, "GET", path), sent(client, "GET", path):
        eventually(gate.came)
    eventually(lambda: not gate.alive(), 30)
    gate.open()
    assert client.get(path).status_code == 200


def test_groups_exported_in_parts_are_one_file(client, monkeypatch):
    path = f"/v1/audits/{post(client, helped=[60] * 5, hurt=range(5)).json()['id']}/groups.csv"
    whole = client.get(path).text
    monkeypatch.setattr(reports, "_GROUPS_IN_A_TASK", 2)
    assert (client.get(path).text, len(whole.splitlines())) == (whole, 6)


def test_probes_answer_while_every_thread_and_connection_is_busy(serve, monkeypatch):
    client, came = serve(worker=False), []
    all_came, release = threading.Event(), threading.Event()
    assert client.get("/metrics").status_code == 200

    def stall(context, *_):
        came.append(True)
        all_came.wait(60)
        with context.database.read():
            release.wait(60)
        return {}

    monkeypatch.setattr(stored, "list_audits", stall)
    with ThreadPoolExecutor(45) as pool:
        try:
            for _ in range(45):
                pool.submit(client.get, "/v1/audits")
            eventually(lambda: len(came) == 40)  # as many as there are threads for requests
            all_came.set()
            eventually(lambda: client.context.database.engine.pool.checkedout() == 18)
            replies = [client.get(path, timeout=20) for path in ("/readyz", "/healthz", "/metrics")]
        finally:
            all_came.set()
            release.set()
    assert [reply.status_code for reply in replies] == [200] * 3
