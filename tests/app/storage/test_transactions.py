"""Both drivers are left in autocommit, so each kind of connection must keep its own word."""

from contextlib import suppress

import pytest

from app.storage import jobs
from app.storage.schema import job_totals
from tests.support import opened


@pytest.fixture
def database(database_url):
    with opened(database_url=database_url) as context:
        yield context.database


def jobs_seen(connection):
    return sum(row.jobs for row in connection.execute(job_totals.select()))


def add_one(database):
    with database.write() as connection:
        jobs.count_finished(connection, "certified", 0)


def test_a_write_is_unseen_until_it_ends_and_undone_if_it_fails(database):
    with database.read() as reader:
        with suppress(KeyError), database.write() as writer:
            jobs.count_finished(writer, "certified", 0)
            assert (jobs_seen(writer), jobs_seen(reader)) == (1, 0)
            raise KeyError
        add_one(database)
        assert jobs_seen(reader) == 1


def test_a_snapshot_sees_one_moment_and_the_next_sees_a_later_one(database):
    for before in (0, 1, 2):
        with database.snapshot() as snapshot:
            assert jobs_seen(snapshot) == before
            add_one(database)
            assert jobs_seen(snapshot) == before
