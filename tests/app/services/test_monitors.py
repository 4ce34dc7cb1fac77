"""Monitors on both databases: each batch counts once, is on the record, and is announced."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import sqlalchemy as sa

from app.services.monitors import batches, computing
from app.services.verification import verify
from app.storage import schema
from benchmarks.monitors import kills
from bop_audit.version import METHOD_VERSION
from tests.app.monitoring import BAD, GOOD, PROMISED, losses, open_monitor, outcome, send
from tests.bop_audit.monitors.watching import counts
from tests.support import eventually, post


def test_batches_that_race_are_each_counted_once(serve, database_url, monkeypatch):
    # Separate processes share no locks, and have only the database to keep them in order.
    monkeypatch.setattr(batches, "_locked", lambda _: nullcontext())
    client = serve(database_url=database_url, worker=False)
    with ThreadPoolExecutor(8) as pool:
        opened = pool.map(lambda _: open_monitor(client).status_code, range(4))
        assert sorted(opened) == [200, 200, 200, 201]
        replies = list(pool.map(lambda batch: send(client, batch), [0, 1, 2, 3] * 2))
    assert sorted(reply.status_code for reply in replies) == [200] * 4 + [201] * 4
    history = client.get("/v1/monitors/m/batches").json()["items"]
    assert sorted(each["batch"] for each in history) == ["0", "1", "2", "3"]
    assert client.get("/v1/monitors/m").json()["rows"] == sum(each["rows"] for each in history)
    found = verify(client.context, recompute=True)
    assert (found.faults, found.entries, found.recomputed) == ([], 5, 4)


def test_a_step_that_fails_or_meets_a_closing_leaves_nothing(serve, monkeypatch):
    client = serve(worker=False)
    open_monitor(client)
    with monkeypatch.context() as patch:
        patch.setattr(
            batches, "_queue_events", lambda *_: 1 / 0
        )  # the last thing before the commit
        assert send(client, 1).status_code == 500
    assert outcome(send(client, 1)) == (201, None)
    commit = batches._commit

    def after_closing(*arguments):
        client.post("/v1/monitors/m/close")
        return commit(*arguments)

    monkeypatch.setattr(batches, "_commit", after_closing)
    assert outcome(send(client, 2)) == (409, "monitor_closed")
    found = verify(client.context, recompute=True)
    assert (found.faults, found.entries, found.recomputed) == ([], 3, 1)


def test_alarms_verdicts_and_broken_promises_are_announced(serve, receiver):
    client = serve(projects=receiver.projects)
    open_monitor(client)
    for batch, harm in enumerate([GOOD, GOOD, BAD, BAD], 1):
        send(client, batch, counts({"a": GOOD, "b": harm}, rows=500 + batch))
    send(client, 3, counts({"a": GOOD, "b": BAD}, rows=503))
    open_monitor(client, "promised", PROMISED)
    assert [send(client, n, losses(9), "promised").status_code for n in "xy"] == [422] * 2

    listed = client.get("/v1/webhooks/deliveries").json()["items"]
    eventually(lambda: len(receiver.calls) == len(listed))
    told = [(e["data"]["batch"], e["type"], e["data"]["verdict"]) for _, e, _ in receiver.calls]
    assert sorted(told) == [
        ("1", "monitor.verdict_changed", "certified"),
        ("3", "monitor.alarm", "violated"),
        ("3", "monitor.verdict_changed", "violated"),
        ("x", "monitor.promise_broken", "inconclusive"),
    ]
    assert len(client.get("/v1/webhooks/deliveries?monitor=m").json()["items"]) == 3
    client.delete("/v1/monitors/m")
    [left] = client.get("/v1/webhooks/deliveries").json()["items"]
    assert (left["monitor"], left["audit_id"]) == ("promised", None)


TAMPERING = [
    ("UPDATE monitors SET verdict = 'certified'", "standing"),
    ("UPDATE monitors SET standing = replace(standing, 'inconclusive', 'certified')", "standing"),
    ("UPDATE monitors SET state = (SELECT point FROM monitor_batches WHERE step = 1)", "standing"),
    ("UPDATE monitors SET horizon = 5", "record was edited"),
    ("UPDATE monitors SET name = 'other'", "record was edited"),
    ("UPDATE monitors SET batches = 1", "record was edited"),
    ("UPDATE monitors SET closed_at = NULL", "closing or erasure"),
    ("UPDATE monitors SET erased_at = 1", "closing or erasure"),
    ("UPDATE monitor_batches SET tally = point WHERE step = 1", "missing or was edited"),
    ("UPDATE monitor_batches SET point = tally WHERE step = 1", "missing or was edited"),
    ("UPDATE monitor_batches SET created_at = 1", "missing or was edited"),
    ("DELETE FROM monitor_batches WHERE number IS NULL", "missing or was edited"),
    ("DELETE FROM chain WHERE position > 4", "does not account for"),
    ("DELETE FROM chain WHERE kind = 'monitor'", "has no chain entry"),
    ("UPDATE chain SET kind = 'audit'", "entry was edited"),
    ("UPDATE chain SET kind = 'unknown'", "entry was edited"),
    ("DELETE FROM monitor_batches; DELETE FROM monitors", "monitor was deleted"),
]


def test_tampering_is_caught_and_erasure_is_not_tampering(serve, database_url, monkeypatch):
    client = serve(database_url=database_url)
    post(client)
    open_monitor(client, spec=PROMISED)
    for batch, gain in enumerate([0.5, 9, 0.25]):
        send(client, batch, losses(gain))
    head = client.post("/v1/monitors/m/close").json()["record_hash"]
    found = verify(client.context, recompute=True)
    assert (found.faults, found.head, found.entries, found.recomputed) == ([], head, 6, 4)

    database = client.context.database
    for statements, finding in TAMPERING:
        with database.write() as connection, monkeypatch.context() as patch:
            for statement in statements.split(";"):
                connection.execute(sa.text(statement))
            patch.setattr(database, "snapshot", lambda: nullcontext(connection))
            assert any(finding in fault for fault in verify(client.context).faults), statements
            connection.rollback()

    with monkeypatch.context() as patch:
        terms_of = computing.terms_of
        patch.setattr(
            computing, "terms_of", lambda m: terms_of(m).model_copy(update={"horizon": 7})
        )
        [fault] = verify(client.context, recompute=True).faults
        assert "another result" in fault

    client.delete("/v1/monitors/m")
    found = verify(client.context, head=head, recompute=True)
    assert (found.faults, found.entries, found.recomputed) == ([], 7, 1)
    with database.write() as connection:
        assert connection.execute(schema.monitor_batches.select()).all() == []
        assert connection.scalar(sa.select(schema.monitors.c.state)) is None
        connection.execute(schema.monitors.update().values(verdict="certified"))
    assert verify(client.context).faults != []


def test_a_monitor_of_an_earlier_method_is_verified_by_its_sums(serve, monkeypatch):
    client = serve(worker=False)
    open_monitor(client)
    assert send(client, 1).json()["verdict"] == "certified"
    monkeypatch.setattr("app.services.monitors.records.METHOD_VERSION", METHOD_VERSION + 1)
    terms_of = computing.terms_of

    def verified_with(**fields):
        def changed(monitor):
            terms = terms_of(monitor)
            return terms.model_copy(update={"spec": terms.spec.model_copy(update=fields)})

        monkeypatch.setattr(computing, "terms_of", changed)
        return verify(client.context, recompute=True)

    stricter = verified_with(confidence=1 - 1e-12)
    assert stricter.faults == []
    assert "by today's method it would be `inconclusive`" in stricter.outdated[0]
    assert "another result" in verified_with(exclude_groups=[{"g": "a"}]).faults[0]


@pytest.mark.full
@pytest.mark.usefixtures("postgres")
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_batches_that_are_interrupted_by_kills_are_each_counted_once(database):
    found = kills(database, batches=100)
    assert found["faults"] == []
    assert found["API processes killed"] >= 1
    assert found["requests retried"] >= 1
