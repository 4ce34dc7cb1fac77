import itertools

import orjson
import pytest
from pydantic import ValidationError

from app.config.receiver import Receiver
from app.services import webhooks
from app.services.audits import execution
from app.services.runtime import leases
from app.storage import schema
from app.worker.loop import Worker
from bop_audit.schemas.audit import ListedAudit
from bop_audit.schemas.delivery import DeliveryPage
from tests.app.receivers import HANG, SECRET
from tests.support import enqueue, eventually, post, process


def delivery_with(client, status):
    def find():
        reply = client.get("/v1/webhooks/deliveries", params={"status": status})
        return DeliveryPage.model_validate_json(reply.content, extra="forbid").items

    return eventually(find)[0]


def test_an_event_arrives_signed_after_two_failures(serve, database_url, receiver):
    receiver.answers = iter([500, 307])
    client = serve(
        database_url=database_url, projects=receiver.projects, webhook_retry_seconds=0.01
    )
    audit = post(client).json()

    delivery = delivery_with(client, "delivered")
    assert [attempt.http_status for attempt in delivery.attempts] == [500, 307, 204]
    assert [(call[0], call[2]) for call in receiver.calls] == [(delivery.id, "/hook")] * 3
    event = receiver.calls[-1][1]
    assert (event["type"], event["timestamp"]) == ("audit.succeeded", audit["finished_at"])
    data = ListedAudit.model_validate(event["data"], extra="forbid")
    assert (data.id, data.record_hash) == (audit["id"], audit["record_hash"])
    assert (data.result.verdict, data.action) == ("certified", "release")


def test_a_delivery_that_ran_out_can_be_sent_again(serve, database_url, receiver):
    receiver.answers = itertools.repeat(503)
    quick = {"webhook_retry_seconds": 0.02, "webhook_give_up_seconds": 0.3}
    client = serve(database_url=database_url, projects=receiver.projects, **quick)
    post(client)
    failed = delivery_with(client, "failed")

    receiver.answers = iter([])
    assert client.post(f"/v1/webhooks/deliveries/{failed.id}/resend").status_code == 202
    assert len(delivery_with(client, "delivered").attempts) == len(failed.attempts) + 1
    assert {call[0] for call in receiver.calls} == {failed.id}


def test_a_receiver_that_is_gone_is_not_tried_again(serve, receiver):
    receiver.answers = iter([410])
    client = serve(projects=receiver.projects, webhook_retry_seconds=0.01)
    post(client)
    assert [attempt.http_status for attempt in delivery_with(client, "failed").attempts] == [410]


@pytest.mark.parametrize(
    ("header", "hours"), [("7200", 2), ("9" * 400, 24), ("Fri, 01 Jan 2100 00:00:00 GMT", 24)]
)
def test_retry_after_puts_off_the_next_try_up_to_the_last(serve, receiver, header, hours):
    receiver.answers, receiver.retry_after = iter([429]), header
    client = serve(projects=receiver.projects, webhook_retry_seconds=0.01)
    post(client)
    eventually(lambda: delivery_with(client, "pending").attempts)
    with client.context.database.read() as connection:
        job = connection.execute(schema.jobs.select()).one()
    assert round((job.due_at - job.created_at) / 3_600_000) == hours


def test_retries_of_many_events_do_not_fall_together(serve, receiver):
    receiver.answers = itertools.repeat(503)
    client = serve(worker=False, projects=receiver.projects, webhook_retry_seconds=3000)
    context = client.context
    with context.database.write() as connection:
        for _ in range(12):
            webhooks.queue_event(
                context, connection, "default", "monitor.alarm", 0, {}, monitor="m"
            )
    while lease := leases.claim(context, "webhook"):
        webhooks.deliver(context, lease)
    with context.database.read() as connection:
        pauses = [
            (j.due_at - j.created_at) / 1000 for j in connection.execute(schema.jobs.select())
        ]
    assert 1500 <= min(pauses) < max(pauses) - 200 < 3000


@pytest.mark.parametrize("names", [("secret", "previous_secret"), ("previous_secret", "secret")])
def test_a_receiver_may_know_either_secret_while_it_changes(serve, receiver, names):
    hook = receiver.projects["default"]["webhooks"]["portal"]
    hook.update(zip(names, [SECRET, "whsec_" + "B" * 44], strict=True))
    client = serve(projects=receiver.projects)
    post(client)
    assert len(delivery_with(client, "delivered").attempts) == 1


def test_a_short_secret_may_only_be_the_previous_one():
    short, long = "whsec_" + "A" * 31 + "=", "whsec_" + "A" * 32  # 23 and 24 bytes
    Receiver(url="http://127.0.0.1:9", secret=long, previous_secret=short)
    with pytest.raises(ValidationError, match="openssl rand"):
        Receiver(url="http://127.0.0.1:9", secret=short)


def test_a_failed_audit_is_an_event_and_a_cancelled_one_is_not(serve, receiver):
    client = serve(worker=False, projects=receiver.projects)
    client.post(f"/v1/audits/{enqueue(client)}/cancel")
    failed = enqueue(client)
    execution.fail_audit(client.context, leases.claim(client.context, "audit"))
    with Worker(client.context).running():
        delivery_with(client, "delivered")

    [(_, event, _)] = receiver.calls
    assert (event["type"], event["data"]["id"]) == ("audit.failed", failed)
    client.delete(f"/v1/audits/{failed}")
    assert client.get("/v1/webhooks/deliveries").json()["items"] == []


def test_a_receiver_that_hangs_delays_no_audit(serve, receiver):
    receiver.answers = itertools.repeat(HANG)
    client = serve(projects=receiver.projects, webhook_timeout_seconds=600, shutdown_seconds=0.1)

    assert [post(client).json()["status"] for _ in range(8)] == ["succeeded"] * 8
    deliveries = client.get("/v1/webhooks/deliveries").json()["items"]
    assert [delivery["attempts"] for delivery in deliveries] == [[]] * 8


def test_a_silent_receiver_is_timed_out(serve, receiver):
    receiver.answers = itertools.repeat(HANG)
    limits = {"webhook_timeout_seconds": 0.3, "webhook_give_up_seconds": 0.001}
    client = serve(projects=receiver.projects, webhook_retry_seconds=0.01, **limits)
    post(client)
    assert "did not answer" in delivery_with(client, "failed").attempts[0].error


@pytest.mark.full
def test_an_event_outlives_the_worker_that_was_sending_it(serve, database_url, receiver):
    receiver.answers = iter([HANG])
    client = serve(database_url=database_url, worker=False, projects=receiver.projects)
    projects = orjson.dumps(receiver.projects).decode()
    with process("worker", database_url=database_url, projects=projects, lease_seconds=1) as worker:
        post(client)
        eventually(lambda: receiver.calls)
        worker.kill()

    with Worker(client.context).running():
        delivery = delivery_with(client, "delivered")
    assert [call[0] for call in receiver.calls] == [delivery.id] * 2
