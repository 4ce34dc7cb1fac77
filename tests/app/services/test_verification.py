import sqlite3
import subprocess
from contextlib import closing
from functools import partial

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from app.cli.main import cli
from app.services.audits import execution, verification
from app.services.verification import verify
from bop_audit.version import METHOD_VERSION
from tests.app import tasks
from tests.support import opened, post


@pytest.fixture
def three(serve, database_url):
    """A service with three audits, of which the second is violated."""
    client = serve(database_url=database_url)
    client.ids = [
        post(client, hurt=(20, hurt), model={"name": "m"}).json()["id"] for hurt in (15, 200, 10)
    ]
    return client


def tamper(client, audit, statements):
    with client.context.database.write() as connection:
        for statement in statements:
            connection.execute(sa.text(statement), {"id": client.ids[audit]})


PARTS = [f"DELETE FROM {t} WHERE audit_id = :id" for t in ("tallies", "results", "group_pages")]
DELETE = [*PARTS, "DELETE FROM audits WHERE id = :id"]
UNCHAIN = ["DELETE FROM chain WHERE subject_id = :id"]
TAMPERING = {
    "verdict": (["UPDATE audits SET verdict = 'certified' WHERE id = :id"], "stored result"),
    "result": (["UPDATE results SET result = replace(result, 'violated', 'certified')"], "result"),
    "spec": (["UPDATE audits SET spec = replace(spec, '0.95', '0.99') WHERE id = :id"], "record"),
    "model": (["UPDATE audits SET model_name = 'other' WHERE id = :id"], "record was edited"),
    "attempt": (["UPDATE audits SET attempt = 1 WHERE id = :id"], "attempt was renumbered"),
    "hidden from filters": (["UPDATE audits SET model_name = model_name || ' '"], "record"),
    "tally": (
        ["UPDATE tallies SET file = (SELECT file FROM tallies WHERE audit_id = :id)"],
        "stored tally",
    ),
    "groups": (["DELETE FROM group_pages WHERE finding = 'violated'"], "stored groups"),
    "entry": (["UPDATE chain SET entry = 'x' WHERE subject_id = :id"], "entry was edited"),
    "audit deleted": (DELETE, "audit was deleted"),
    "entry deleted": (UNCHAIN, "neither a chain entry"),
    "both deleted": (DELETE + UNCHAIN, "before it is missing"),
    "false erasure": ([*PARTS, "UPDATE audits SET erased_at = 1 WHERE id = :id"], "no erasure"),
    "reordered": (
        [f"UPDATE chain SET position = {b} WHERE position = {a}" for a, b in ("19", "21", "92")],
        "entry was moved",
    ),
}


@pytest.mark.parametrize("kind", TAMPERING)
def test_tampering_is_caught(three, kind):
    statements, finding = TAMPERING[kind]
    assert verify(three.context).faults == []
    tamper(three, 1, statements)
    assert any(finding in fault for fault in verify(three.context).faults)


def verify_command(database_url, *options):
    return CliRunner().invoke(cli, ["verify", *options], env={"BOP_DATABASE_URL": database_url})


def test_only_a_saved_head_shows_a_cut_tail(three, database_url):
    head = verify_command(database_url).stdout.strip()
    assert head == three.get(f"/v1/audits/{three.ids[2]}").json()["record_hash"]
    three.ids.append(post(three).json()["id"])
    assert verify(three.context, head=head).faults == []

    tamper(three, 3, DELETE + UNCHAIN)
    tamper(three, 2, DELETE + UNCHAIN)

    assert verify(three.context).faults == []
    against_head = verify_command(database_url, "--head", head)
    assert (against_head.exit_code, against_head.stdout) == (1, "")
    assert "tail was cut" in against_head.stderr


def test_erasure_leaves_the_chain_whole(three):
    head = verify(three.context).head
    three.delete(f"/v1/audits/{three.ids[1]}")

    found = verify(three.context, head=head, recompute=True)
    assert (found.faults, found.entries, found.recomputed) == ([], 4, 2)
    tamper(three, 1, ["UPDATE audits SET verdict = 'certified' WHERE id = :id"])
    assert verify(three.context).faults != []


def test_recomputing_catches_a_result_that_its_tally_does_not_give(serve, monkeypatch):
    client = serve()
    miscomputed = partial(tasks.compute_as_version, METHOD_VERSION, {"confidence": 0.9})
    monkeypatch.setattr(execution, "compute", miscomputed)
    post(client)

    assert verify(client.context).faults == []
    [fault] = verify(client.context, recompute=True).faults
    assert "another result" in fault


@pytest.mark.parametrize(
    ("edit", "status", "words"),
    [
        ({"confidence": 0.94}, 0, None),
        (
            {"required_gain": 0.5},
            0,
            "it is `violated`, and by today's method it would be `certified`",
        ),
        ({"metric": "fnr"}, 1, "other estimates"),
    ],
)
def test_an_older_audit_is_held_to_its_estimates_and_listed_if_its_verdict_would_differ(
    serve, monkeypatch, edit, status, words
):
    client = serve()
    monkeypatch.setattr(execution, "compute", partial(tasks.compute_as_version, 2, edit))
    audit = post(client).json()
    address = {"BOP_DATABASE_URL": client.context.settings.database_url.get_secret_value()}
    run = CliRunner().invoke(cli, ["verify", "--recompute"], env=address)
    assert (run.exit_code, audit["id"] in run.stderr) == (status, words is not None)
    assert (words or "") in run.stderr


def test_an_empty_database_does_not_pass_for_a_whole_one(tmp_path):
    assert verify_command(f"sqlite:///{tmp_path}/db").exit_code == 1


def test_a_backup_of_a_live_database_restores_and_verifies(three, database_url, tmp_path, request):
    backup = tmp_path / "backup"
    if database_url.startswith("sqlite"):
        with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as live:
            live.execute(f"VACUUM INTO '{backup}'")
        restored = f"sqlite:///{backup}"
    else:
        postgres = request.getfixturevalue("postgres")
        restored = postgres.new_database()
        for program, *arguments in (
            ("pg_dump", "--format=custom", f"--file={backup}", database_url),
            ("pg_restore", "--no-owner", "--single-transaction", f"--dbname={restored}", backup),
        ):
            subprocess.run([postgres.programs / program, *arguments], check=True)

    with opened(database_url=restored) as context:
        found = verify(context, head=verify(three.context).head, recompute=True)
    assert (found.faults, found.recomputed) == ([], 3)


def test_an_audit_that_cannot_be_recomputed_is_named_and_the_rest_are_checked(three, monkeypatch):
    compute, calls = execution.compute, []

    def fails_once(*arguments, **options):
        calls.append(arguments)
        return compute(*arguments, **options) if len(calls) != 2 else 1 / 0

    monkeypatch.setattr(verification, "compute", fails_once)
    [fault] = verify(three.context, recompute=True).faults
    assert (three.ids[1] in fault, "ZeroDivisionError" in fault, len(calls)) == (True, True, 3)


def test_a_result_of_a_newer_method_is_not_judged_by_an_older_one(serve, monkeypatch):
    client = serve()
    monkeypatch.setattr(execution, "compute", partial(tasks.compute_as_version, 99, {}))
    assert post(client).json()["result"]["method_version"] == 99

    [fault] = verify(client.context, recompute=True).faults
    assert "method version 99 is newer" in fault
