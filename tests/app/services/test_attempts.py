from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import sqlalchemy as sa
from alembic import command

from app.services.verification import verify
from app.storage import schema
from app.storage.database import Database
from app.storage.migrations import alembic_config, migrate
from tests.support import ANY_TABLE, bearer, enqueue, post

ONE, TWO = ({"name": "credit", "version": version} for version in "12")
AT_ONCE = {"Prefer": "respond-async"}


def test_attempts_are_counted_by_project_model_version_and_policy(serve, database_url):
    client = serve(database_url=database_url, worker=False, policies=dict.fromkeys("pq", ANY_TABLE))
    client.headers.update(bearer(client, "admin"))
    other_project = {"headers": AT_ONCE | bearer(client, project="other"), "model": ONE}
    series = [
        {"model": ONE},
        {"model": TWO},
        {"model": {"name": "credit"}},
        {"model": {"name": "other\0", "version": "1"}},
        {"model": ONE, "policy": "p"},
        {"model": ONE, "policy": "q"},
        {"policy": "p"},
        other_project,
    ]
    for attempt in (1, 2):
        found = [post(client, **{"headers": AT_ONCE, **spec}).json()["attempt"] for spec in series]
        assert found == [attempt] * len(series)
        assert post(client, headers=AT_ONCE).json()["attempt"] == 1

    withdrawn = enqueue(client, model=ONE)
    client.post(f"/v1/audits/{withdrawn}/cancel").raise_for_status()
    client.delete(f"/v1/audits/{withdrawn}").raise_for_status()
    assert post(client, headers=AT_ONCE, model=ONE).json()["attempt"] == 4


def test_the_summary_tells_of_earlier_attempts(serve):
    client = serve()
    first, second = (post(client, model=ONE).json()["result"]["summary"] for _ in range(2))

    assert "attempt" not in first
    assert "This is attempt 2, and the confidence does not hold" in second
    newest = client.get("/v1/audits").json()["items"][0]
    assert (newest["attempt"], newest["result"]["summary"]) == (2, second)
    found = verify(client.context, recompute=True)
    assert (found.faults, found.recomputed) == ([], 2)


def test_a_limit_holds_against_requests_that_come_together(serve, database_url):
    policies = {"p": ANY_TABLE | {"max_audits_per_version": 8}}
    clients = [serve(database_url=database_url, worker=False, policies=policies) for _ in range(2)]

    def send(number):
        reply = post(clients[number % 2], headers=AT_ONCE, model=ONE, policy="p").json()
        return reply.get("attempt") or reply["code"]

    with ThreadPoolExecutor(12) as pool:
        replies = sorted(pool.map(send, range(12)), key=str)
    assert replies == [*range(1, 9), *["too_many_attempts"] * 4]


def test_a_limit_needs_a_version_and_spares_a_replay(serve):
    client = serve(policies={"p": ANY_TABLE | {"max_audits_per_version": 1}})
    for model in (None, {"name": "credit"}, {"name": "credit", "version": ""}):
        assert post(client, policy="p", model=model).json()["code"] == "model_required"

    key = {"Idempotency-Key": "release-1"}
    first, again = (post(client, headers=key, policy="p", model=ONE) for _ in range(2))
    assert (again.json(), first.json()["attempt"]) == (first.json(), 1)
    refusal = post(client, headers={"Idempotency-Key": "release-2"}, policy="p", model=ONE)
    assert (refusal.status_code, refusal.json()["code"]) == (409, "too_many_attempts")
    assert post(client, policy="p", model=TWO).json()["attempt"] == 1


def test_the_migration_numbers_earlier_audits(database_url):
    earlier = [
        ("a", "m", "1", None, 1),
        ("a", "m", "1", "p", 1),
        ("b", "m", "1", None, 1),
        ("a", "m", "1", None, 2),
        ("a", "m", None, None, 1),
        ("a", None, None, None, 1),
        ("a", None, None, None, 1),
        ("a", None, None, "p", 1),
        ("a", None, None, "p", 2),
        ("a", "m", "1", None, 3),
    ]
    rest = {"status": "queued", "created_at": 0, "service_version": "", "spec": "", "input": ""}
    names = ("project", "model_name", "model_version", "policy")
    with closing(Database(database_url)) as database:
        with database.write() as connection:
            command.upgrade(alembic_config(connection), "0001")
            rows = [
                {"id": str(number), **dict(zip(names, row, strict=False)), **rest}
                for number, row in enumerate(earlier)
            ]
            connection.execute(schema.audits.insert(), rows)
        migrate(database)
        with database.read() as connection:
            found = connection.scalars(sa.select(schema.audits.c.attempt).order_by("serial")).all()
    assert found == [row[-1] for row in earlier]
