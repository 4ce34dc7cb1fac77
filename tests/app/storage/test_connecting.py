"""A database that cannot be used says why, and never shows the password."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from app.services.verification import verify
from app.storage.database import parse_url
from bop_audit.errors import AuditError
from tests.postgres import free_port
from tests.support import opened, post, running_service


def administer(postgres, *statements):
    url = f"postgresql://bop@127.0.0.1:{postgres.port}/postgres"
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def refusal(url):
    with pytest.raises(AuditError) as error, opened(database_url=url):
        pass
    assert "hunter2" not in error.value.detail
    return error.value.detail


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("bop:hunter2@{server}/postgres?sslmode=require", "requires TLS"),
        ("bop:hunter2@{server}/absent", "no database of the name"),
        ("absent:hunter2@{server}/postgres", "no role"),
        ("bop:hunter2@{server}/postgres?pgbouncer=true", "`pgbouncer`"),
        ("bop:hunter2@{server},{server}/postgres?pgbouncer=true", "`pgbouncer`"),
        ("bop:hunter2@{server}/postgres?sslmode=sure", "not valid"),
        ("bop:hunter2@{server}/postgres?options=-c default_transaction_read_only=on", "read-only"),
        ("bop:hunter2@{server},127.0.0.1:port/postgres", "must be sqlite"),
        ("bop:hunter2@{server}/postgres?prepare_threshold=often", "a whole number"),
        ("bop:hunter2@{closed}/postgres", "cannot be reached"),
    ],
)
def test_a_wrong_url_names_its_cause(postgres, url, cause):
    url = url.format(server=f"127.0.0.1:{postgres.port}", closed=f"127.0.0.1:{free_port()}")
    assert cause in refusal(f"postgresql://{url}")


def test_a_role_without_rights_is_told_what_to_be_granted(postgres):
    role, url = f"guest_{uuid.uuid4().hex}", postgres.new_database()
    administer(postgres, f"CREATE ROLE {role} LOGIN")
    with psycopg.connect(url) as connection:  # as PostgreSQL 15 and later do by themselves
        connection.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    assert "GRANT USAGE, CREATE" in refusal(url.replace("bop@", f"{role}@"))


def test_a_sqlite_file_that_cannot_be_used_names_its_cause(tmp_path):
    (tmp_path / "notes").write_text("These are not audits. " * 100)
    assert "not a SQLite database" in refusal(f"sqlite:///{tmp_path}/notes")
    assert "its folder exists" in refusal(f"sqlite:///{tmp_path}/absent/db")


def database_in(postgres, encoding):
    name = f"test_{uuid.uuid4().hex}"
    administer(postgres, f"CREATE DATABASE {name} ENCODING {encoding} TEMPLATE template0")
    return f"postgresql://bop@127.0.0.1:{postgres.port}/{name}"


def test_sql_ascii_holds_any_text_and_a_narrow_encoding_is_refused(postgres, serve):
    client = serve(database_url=database_in(postgres, "SQL_ASCII"))
    audit = post(client, model={"name": "信用 é"}).json()
    assert (audit["model"]["name"], audit["result"]["verdict"]) == ("信用 é", "certified")
    assert "encoding is LATIN1" in refusal(database_in(postgres, "LATIN1"))


def test_the_first_of_several_hosts_that_answers_is_used(postgres):
    url = postgres.new_database().replace("bop@", f"bop:a,b%40c@127.0.0.1:{free_port()},")
    with (
        opened(database_url=f"{url}?target_session_attrs=read-write") as context,
        context.database.read() as connection,
    ):
        assert connection.exec_driver_sql("SHOW port").scalar() == str(postgres.port)
        assert connection.connection.driver_connection.info.password == "a,b@c"


def test_a_comma_in_a_password_is_no_list_of_hosts():
    url = parse_url("postgresql://bop:a,b/c@database/bop")
    assert (url.password, url.host) == ("a,b/c", "database")


@pytest.mark.full
def test_a_pooler_in_transaction_mode_needs_no_option(postgres):
    with (
        postgres.pooled(postgres.new_database()) as url,
        running_service(database_url=url) as client,
        ThreadPoolExecutor(6) as senders,
    ):
        replies = senders.map(lambda n: post(client, hurt=(n, 15)), range(24))
        assert [reply.status_code for reply in replies] == [201] * 24
        assert verify(client.context).faults == []
        timeout = "SHOW idle_in_transaction_session_timeout"
        with client.context.database.write() as connection:
            assert connection.exec_driver_sql(timeout).scalar() == "30s"
        with psycopg.connect(url) as other_client:
            assert other_client.execute(timeout).fetchone() == ("0",)


@pytest.mark.parametrize("hosts", [1, 2])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", (None, "5")),
        ("?prepare_threshold=3&connect_timeout=40", (3, "40")),
        ("?connect_timeout=40&prepare_threshold=None", (None, "40")),
    ],
)
def test_options_in_the_url_reach_the_driver(postgres, hosts, query, expected):
    url = postgres.new_database().replace("@", "@" + f"127.0.0.1:{postgres.port}," * (hosts - 1))
    with opened(database_url=url + query) as context, context.database.read() as connection:
        driver = connection.connection.driver_connection
        timeout = driver.info.get_parameters()["connect_timeout"]
        assert (driver.prepare_threshold, timeout) == expected


@pytest.mark.parametrize("arguments", [["verify"], ["keys", "list"], ["keys", "revoke", "k"]])
def test_a_command_that_needs_records_makes_no_database(command, tmp_path, arguments):
    code, _, error = command(*arguments)
    assert (code, "There is no database" in error, list(tmp_path.iterdir())) == (1, True, [])
