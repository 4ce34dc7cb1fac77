"""A version whose new rows were refused must not be released on its earlier audit."""

import pytest
import sqlalchemy as sa

import bop_audit
from app.services.verification import verify
from tests.app.reviewing import HARMED, MODEL, answer, audited, gate, review
from tests.support import ANY_TABLE, bearer, post, upload

BLANK_LABEL = b"g,label,generic,personalized\na,1,0,1\na,,0,1\nb,0,1,0\n"
CLOSED = (False, "last_attempt_failed")


def test_refused_rows_close_the_gate_until_a_later_audit(serve, database_url):
    client = serve(database_url=database_url)
    for send in (
        lambda: upload(client, BLANK_LABEL, groups=["g"], model=MODEL),
        lambda: upload(client, b"", groups=["g"], model=MODEL),
        lambda: post(client, groups=["absent"], model=MODEL),
    ):
        audit = audited(client)
        assert answer(client) == (True, "certified")
        refusal = send()
        assert refusal.is_client_error
        assert answer(client) == CLOSED
        assert refusal.json()["code"] in gate(client)["reason"]
        review(client, audit, "approve")
        assert answer(client) == CLOSED
    assert verify(client.context, recompute=True).faults == []


def test_a_waiver_of_the_earlier_audit_does_not_cover_refused_rows(serve):
    client = serve()
    review(client, audited(client, **HARMED), "waive")
    upload(client, BLANK_LABEL, groups=["g"], model=MODEL)
    assert answer(client) == CLOSED


def test_only_the_refused_version_policy_and_project_are_closed(serve):
    client = serve(policies={"p": ANY_TABLE})
    client.headers.update(bearer(client))
    audited(client, policy="p")
    terms = {"groups": ["g"], "model": MODEL, "policy": "p"}
    for headers, changes in [
        (None, {"model": MODEL | {"version": "4"}}),
        (None, {"policy": None}),
        (None, {"required_gain": -0.9}),  # refused for its spec, before any row
        (bearer(client, project="other"), {}),
        (bearer(client, "read"), {}),
    ]:
        assert upload(client, BLANK_LABEL, headers, **terms | changes).is_client_error
    told = {"model": "credit", "model_version": "3", "policy": "p", "code": "missing_values"}
    assert client.post("/v1/gate/refusals", json=told, headers=bearer(client, "read")).is_error
    assert answer(client, policy="p") == (True, "certified")
    assert client.post("/v1/gate/refusals", json=told).status_code == 204
    assert answer(client, policy="p") == CLOSED


@pytest.mark.parametrize("send", ["tally", "rows"])
def test_the_client_and_the_command_report_their_own_refusals(serve, command, tmp_path, send):
    client, table = serve(), tmp_path / "blank.csv"
    table.write_bytes(BLANK_LABEL)
    audited(client)
    with bop_audit.Client(str(client.base_url)) as library:
        with pytest.raises(bop_audit.AuditError, match="metric"):
            library.audit(table, groups=["g"], model=MODEL, metric="absent", send=send)
        assert answer(client) == (True, "certified")
        with pytest.raises(bop_audit.AuditError, match="label"):
            library.audit(table, groups=["g"], model={"name": "credit", "version": 3}, send=send)
    assert answer(client) == CLOSED

    flags = ["--url", client.base_url, "--model", "credit", "--model-version", "3", "--send", send]
    for file in (table, tmp_path / "never-written.csv"):
        audited(client)
        assert command("audit", file, "--groups", "g", *flags)[0] == 1
        assert answer(client) == CLOSED


def test_a_table_that_is_too_large_closes_the_gate(serve, tmp_path):
    client, table = serve(max_upload_bytes=2000), tmp_path / "long.csv"
    table.write_bytes(BLANK_LABEL + b"a,1,0,1\n" * 1000)
    audited(client)
    with (
        bop_audit.Client(str(client.base_url)) as library,
        pytest.raises(bop_audit.AuditError, match="limit"),
    ):
        library.audit(table, groups=["g"], model=MODEL, send="rows")
    assert answer(client) == CLOSED


def test_the_client_says_so_if_it_could_not_report_a_refusal(serve, tmp_path):
    client, table = serve(), tmp_path / "blank.csv"
    table.write_bytes(BLANK_LABEL)
    key = bearer(client, "read")["Authorization"].split()[1]
    with (
        bop_audit.Client(str(client.base_url), key=key) as library,
        pytest.raises(bop_audit.AuditError, match=r"label.*could not be told"),
    ):
        library.audit(table, groups=["g"], model=MODEL)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ("later_refusal = NULL", "`later_refusal` was edited"),
        ("renamed_to = 'other'", "`renamed_to` was edited"),
    ],
)
def test_verify_catches_an_edited_annotation(serve, change, fault):
    client = serve()
    audited(client)
    upload(client, BLANK_LABEL, groups=["g"], model=MODEL)
    audited(client)
    with client.context.database.write() as connection:
        connection.execute(sa.text(f"UPDATE audits SET {change}"))
    faults = verify(client.context).faults
    assert fault in faults[0]
    assert len(faults) == 1 + ("renamed" in change)  # the second audit has no entry for it
