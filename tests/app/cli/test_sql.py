import json

import polars as pl
import pytest
import sqlalchemy as sa

import bop_audit
from app.cli.sql import query_rows
from tests.bop_audit.test_library import EXAMPLE
from tests.support import run

QUERY = "select * from people where sex like '%ale'"


@pytest.fixture
def address(database_url):
    engine = sa.create_engine(database_url)
    pl.read_csv(EXAMPLE).to_pandas().to_sql("people", engine)
    engine.dispose()
    return database_url


@pytest.mark.full
def test_a_query_is_audited_and_tallied_like_its_file(address, tmp_path):
    expected = bop_audit.audit(EXAMPLE, groups=["sex", "age"]).data.digest
    done = run("audit", "--sql", address, QUERY, "--groups", "sex,age", "--format", "json")
    assert (done.returncode, json.loads(done.stdout)["result"]["data"]["digest"]) == (3, expected)
    run("tally", "--sql", address, QUERY, "--groups", "sex,age", "--output", tmp_path / "t")
    assert bop_audit.audit(tmp_path / "t").data.digest == expected


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:1/d",
        "postgres ql://me:hunter2@x",
        "nothing://me:hunter2@127.0.0.1/d",
    ],
)
def test_no_message_has_the_password(url):
    with pytest.raises(bop_audit.AuditError) as refused, query_rows((url, "select 1")):
        pass
    assert "hunter2" not in refused.value.detail


def test_a_failed_query_names_its_cause(address):
    with (
        pytest.raises(bop_audit.AuditError, match="nobody"),
        query_rows((address, "select * from nobody")),
    ):
        pass
