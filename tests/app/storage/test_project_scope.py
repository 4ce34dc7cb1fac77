"""A query made for one project neither sees nor changes the rows of another."""

import pytest

from app.storage import audits, schema
from app.storage.rows import rows_in_any_project, rows_of
from tests.support import bearer, post

# Those of the worker, and the chain, which only `verify` reads.
UNSCOPED = {"chain", "job_totals", "people", "signing_keys"}


@pytest.fixture
def connection(serve, database_url):
    client = serve(database_url=database_url)
    for project in ("ours", "theirs"):
        writer, reviewer = (bearer(client, role, project) for role in ("write", "review"))
        made = post(client, headers=writer | {"Idempotency-Key": "1"}, metadata={"a": "b"}).json()
        review = {"decision": "approve", "reviewer": "board"}
        path = f"/v1/audits/{made['id']}"
        client.post(f"{path}/reviews", json=review, headers=reviewer).raise_for_status()
        client.post(f"{path}/links", headers=writer).raise_for_status()
    with client.context.database.write() as connection:
        yield connection


def test_each_row_belongs_to_exactly_one_project(connection):
    filled = 0
    for name, table in schema.metadata.tables.items():
        if name not in UNSCOPED:
            ours, theirs, nobodys = (
                set(rows_of(connection, project, table).all()) for project in ("ours", "theirs", "")
            )
            assert (ours & theirs, nobodys, len(ours)) == (set(), set(), len(theirs)), name
            assert ours | theirs == set(rows_in_any_project(connection, table).all()), name
            filled += bool(ours)
    assert filled >= 9


def test_a_row_is_changed_only_by_its_own_project(connection):
    def every_row():
        return [set(connection.execute(table.select())) for table in schema.metadata.sorted_tables]

    theirs, before = rows_of(connection, "theirs", schema.audits).one(), every_row()
    assert rows_of(connection, "ours", schema.audits, id=theirs.id).update(verdict=None) == []
    assert rows_of(connection, "ours", schema.reviews, audit_id=theirs.id).delete() == 0
    assert audits.erase(connection, "ours", theirs.id) == []
    assert every_row() == before

    assert len(audits.erase(connection, "theirs", theirs.id)) == 1
    for table in (schema.tallies, schema.results, schema.group_pages):
        assert [len(rows_of(connection, p, table).all()) for p in ("ours", "theirs")] == [1, 0]
