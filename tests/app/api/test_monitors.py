"""The routes of monitors, through HTTP, the client and the command."""

import json
import uuid

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import bop_audit
from app.cli.main import cli
from bop_audit.schemas.monitor import BatchPage, Monitor
from tests.app.monitoring import BAD, COUNTED, GOOD, PROMISED, losses, open_monitor, outcome, send
from tests.bop_audit.monitors.watching import Watch, counts, scored
from tests.bop_audit.tables.tables import WRITERS
from tests.support import bearer

ROWS = b"g,label,generic,personalized\na,1,0,1\nb,0,0,0\n"


@pytest.fixture
def name():
    return f"m-{uuid.uuid4().hex}"


@pytest.fixture
def remote(client):
    with bop_audit.Client(str(client.base_url)) as remote:
        yield remote


def test_a_monitor_from_its_opening_to_its_erasure(client, name):
    path, opened = f"/v1/monitors/{name}", open_monitor(client, name)
    assert (opened.status_code, opened.headers["location"]) == (201, path)
    assert (opened.json()["verdict"], opened.json()["batches"]) == ("inconclusive", 0)
    assert "No batch" in client.get(f"{path}/report").text
    spelled_out = open_monitor(client, name, opened.json()["spec"], horizon=100)
    assert (spelled_out.status_code, spelled_out.json()) == (200, opened.json())
    other = open_monitor(client, name, COUNTED | {"confidence": 0.9}, horizon=5)
    assert outcome(other) == (409, "monitor_exists")
    assert "`confidence`, `horizon`" in other.json()["detail"]

    good, bad = counts({"a": GOOD, "b": GOOD}), counts({"a": GOOD, "b": BAD})
    watch = Watch(**COUNTED)
    for batch, data in (("week-1", good), ("week-2", bad)):
        reply = send(client, batch, data, name)
        assert reply.status_code == 201
        assert reply.json().items() >= watch.add(data).model_dump().items()
    monitor = Monitor.model_validate_json(reply.content, extra="forbid")
    assert (monitor.verdict, monitor.alarm.batch) == ("violated", "week-2")
    assert outcome(send(client, "week-1", good, name)) == (200, None)
    assert outcome(send(client, "week-1", None, name)) == (409, "batch_id_reused")
    assert outcome(send(client, "week-3", good, name)) == (409, "duplicate_batch")
    assert client.get(path).json() == reply.json()

    page = BatchPage.model_validate(client.get(f"{path}/batches?limit=1").json(), extra="forbid")
    rest = client.get(f"{path}/batches", params={"cursor": page.next_cursor}).json()
    assert (page.items[0].alarms, page.items[0].record_hash) == (1, monitor.record_hash)
    assert ([b["verdict"] for b in rest["items"]], rest["next_cursor"]) == (["certified"], None)
    report = client.get(f"{path}/report")
    assert "The alarm sounded at batch 2." in report.text
    assert "default-src 'none'" in report.headers["content-security-policy"]
    assert "Hidden for having fewer" in client.get(f"{path}/report?min_group_size=1001").text

    assert [client.post(f"{path}/close").json()["status"] for _ in range(2)] == ["closed"] * 2
    assert outcome(send(client, "week-3", None, name)) == (409, "monitor_closed")
    assert outcome(send(client, "week-2", bad, name)) == (200, None)

    assert [client.delete(path).status_code for _ in range(2)] == [204] * 2
    left = Monitor.model_validate_json(client.get(path).content, extra="forbid")
    assert (left.status, left.verdict, left.rows, left.groups) == ("erased", None, None, [])
    for part in ("report", "batches", "groups"):
        assert outcome(client.get(f"{path}/{part}")) == (404, "monitor_erased")
    assert outcome(send(client, "week-2", bad, name)) == (404, "monitor_erased")
    assert outcome(open_monitor(client, name)) == (409, "monitor_erased")


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (COUNTED, "invalid_spec"),
        ([], "invalid_spec"),
        ({"spec": COUNTED, "horizn": 5}, "invalid_spec"),
        ({"spec": COUNTED, "horizon": 0}, "invalid_spec"),
        ({"spec": COUNTED, "horizon": "5"}, "invalid_spec"),
        ({"spec": {"groups": ["g"], "metric": "auc"}}, "not_monitorable"),
    ],
)
def test_bad_terms_leave_no_monitor(client, name, body, code):
    assert outcome(client.put(f"/v1/monitors/{name}", json=body)) == (422, code)
    assert outcome(client.get(f"/v1/monitors/{name}")) == (404, "monitor_not_found")


def test_a_refused_batch_names_its_rows_and_changes_nothing(client, name):
    open_monitor(client, name, {"groups": ["g"]})
    path = f"/v1/monitors/{name}/batches"
    before = client.post(f"{path}/1", files={"file": ROWS}).json()
    for options, expected, rows in [
        ({"files": {"file": ROWS.replace(b"b,0", b"B,0")}}, (422, "ambiguous_spellings"), [2]),
        ({"files": {"file": ROWS + b"a,,1,1\n"}}, (422, "missing_values"), [3]),
        ({"files": {"file": ROWS + b"a,2,1,1\n"}}, (422, "class_mismatch"), [3]),
        ({"files": {"file": ROWS, "spec": b"{}"}}, (422, "unexpected_part"), None),
        ({"files": {"generic": ROWS}}, (422, "missing_part"), None),
        ({"json": {"data": [], "groups": ["g"]}}, (422, "invalid_spec"), None),
        ({"json": [1]}, (422, "invalid_spec"), None),
        ({"content": ROWS}, (415, "unsupported_media_type"), None),
    ]:
        reply = client.post(f"{path}/2", **options)
        assert outcome(reply) == expected
        assert "`groups`" not in reply.json()["detail"]
        assert rows is None or "needs a new monitor" in reply.json()["detail"]
        assert rows is None or reply.json()["errors"][0]["rows"] == rows
    assert outcome(client.post(f"{path}/a%00b", files={"file": ROWS})) == (422, "invalid_name")
    assert outcome(open_monitor(client, "a b")) == (422, "invalid_name")
    assert client.get(f"/v1/monitors/{name}").json() == before


@pytest.mark.parametrize("form", ["tally", "rows"])
@pytest.mark.parametrize(("field", "limit"), [("max_difference", 1), ("value_range", [0, 1])])
def test_a_row_beyond_the_promise_leaves_a_doubt_however_it_is_sent(
    remote, name, form, field, limit
):
    remote.open_monitor(name, **PROMISED | {"max_difference": None, field: limit})
    assert remote.add_batch(name, "1", losses(*[0.5] * 100), send=form).verdict == "certified"
    for _ in range(2):
        with pytest.raises(bop_audit.AuditError) as caught:
            remote.add_batch(name, "2", losses(0.5, 7), send=form)
        assert caught.value.code == f"beyond_{field}"
        assert form == "rows" or caught.value.faults[0].rows == [2]
    found = remote.add_batch(name, "2", losses(0.5), send=form)
    assert (found.verdict, found.rows) == ("inconclusive", 101)
    assert [(each.code, each.batch) for each in found.doubts] == [(f"beyond_{field}", "2")]
    assert [each.number for each in remote.batches(name)] == [2, 1]


def test_the_same_rows_count_once_in_any_format_and_order(client, name):
    open_monitor(client, name, {"groups": ["g"], "metric": "brier"})
    rows = pl.DataFrame(scored(np.random.default_rng(0), 101))

    def post(batch, form):
        table = WRITERS[form](rows.reverse().rows(), rows.columns)
        return outcome(client.post(f"/v1/monitors/{name}/batches/{batch}", files={"file": table}))

    assert outcome(send(client, 1, rows.to_dict(as_series=False), name)) == (201, None)
    for form in ("csv", "parquet", "xlsx"):
        assert [post(1, form), post(2, form)] == [(200, None), (409, "duplicate_batch")]
    assert client.get(f"/v1/monitors/{name}").json()["rows"] == 101


def test_the_client_joins_parts_and_pages_every_group(remote, name):
    remote.open_monitor(name, {"join_on": "id"}, groups="g", model={"name": name})
    for batch, (form, size) in enumerate([("rows", 120), ("tally", 1100)]):
        ids = list(range(size))
        labels = {"id": ids, "g": ids, "label": [1] * size, "generic": [0] * size}
        model = {"id": ids[::-1], "personalized": [1] * size}
        found = remote.add_batch(name, str(batch), labels, personalized=model, send=form)
    assert (found.group_count, len(found.groups)) == (1100, 100)
    groups = [(each.position, each.rows, each.gain) for each in remote.monitor_groups(name)]
    assert groups == [(at, 2 if at < 120 else 1, 1) for at in range(1100)]
    assert list(remote.monitors(model=name, verdict="inconclusive")) == [found]
    assert "Left out for room: 1,068 groups" in remote.monitor_report(name)


def test_the_command_exits_by_the_verdict(client, name, tmp_path):
    def command(*arguments):
        words = ["monitor", name, *map(str, arguments), "--url", str(client.base_url)]
        return CliRunner().invoke(cli, words)

    (tmp_path / "spec.json").write_text(json.dumps(COUNTED))
    for week, harm in enumerate([GOOD, BAD], 1):
        pl.DataFrame(counts({"a": GOOD, "b\x1b[2J": harm})).write_csv(tmp_path / f"week-{week}.csv")
    assert command().exception.code == "monitor_not_found"
    assert command("--spec", tmp_path / "spec.json").exit_code == 4
    assert command(tmp_path / "week-1.csv", "--spec", tmp_path / "spec.json").exit_code == 0
    alarmed = command(tmp_path / "week-2.csv", "--send", "tally", "--close")
    assert (alarmed.exit_code, "\x1b" in alarmed.stdout) == (3, False)
    assert "Harmed, alarm" in alarmed.stdout
    shown = json.loads(command("--format", "json").stdout)
    assert (shown["status"], shown["alarm"]["batch"]) == ("closed", "week-2")
    assert command("--format", "html").stdout.startswith("<!doctype html>")
    assert [command("--batch", "3").exit_code, command("-").exit_code] == [2, 2]
    client.delete(f"/v1/monitors/{name}")
    assert command().exit_code == 5


def test_roles_projects_and_policies_apply(serve):
    rules = {"require_guarantee": True, "max_audits_per_version": 2}
    policies = {
        "p": {**rules, **COUNTED, "required_gain": -0.02},
        "long": {"open": ["horizon"], **COUNTED},
        "rich": {"groups": ["g"], "epsilon": 0.02},
    }
    client = serve(policies=policies, projects={"bank": {"require_policy": True}})
    reader, writer, admin = (bearer(client, role, "bank") for role in ("read", "write", "admin"))
    stranger = bearer(client, "admin", "other")
    spec = {"policy": "p", "model": {"name": "credit", "version": "3"}}
    for name, terms, expected in [
        ("m", {"spec": COUNTED}, (422, "policy_required")),
        ("m", {"spec": {"policy": "p"}}, (422, "model_required")),
        ("m", {"spec": spec | {"accept_doubts": ["placeholder"]}}, (422, "policy_conflict")),
        ("m", {"spec": spec, "horizon": 101}, (422, "policy_conflict")),
        ("m", {"spec": {"policy": "rich"}}, (422, "not_monitorable")),
        ("long", {"spec": {"policy": "long"}, "horizon": 101}, (201, None)),
        ("m", {"spec": spec}, (201, None)),
        ("again", {"spec": spec}, (201, None)),
        ("again", {"spec": spec}, (200, None)),
        ("once-more", {"spec": spec}, (409, "too_many_attempts")),
    ]:
        assert outcome(open_monitor(client, name, headers=writer, **terms)) == expected
    assert send(client, 1, headers=writer).json()["spec"]["required_gain"] == -0.02
    assert "monitor 2 for this" in send(client, 1, name="again", headers=writer).json()["summary"]

    first = client.get("/v1/monitors?limit=2", headers=reader).json()
    rest = client.get(
        "/v1/monitors", params={"cursor": first["next_cursor"]}, headers=reader
    ).json()
    assert [each["name"] for each in first["items"] + rest["items"]] == ["again", "m", "long"]
    assert client.get("/v1/monitors", headers=stranger).json()["items"] == []
    for method, part, too_low, enough in [
        *(("GET", part, {}, reader) for part in ("", "/batches", "/groups", "/report")),
        ("POST", "/close", reader, writer),
        ("DELETE", "", writer, admin),
    ]:
        replies = [
            client.request(method, f"/v1/monitors/m{part}", headers=key)
            for key in (too_low, enough, stranger)
        ]
        statuses = [reply.status_code for reply in replies]
        assert statuses == [403 if too_low else 401, 204 if method == "DELETE" else 200, 404]
    assert [send(client, 2, name="again", headers=k).status_code for k in (reader, stranger)] == [
        403,
        404,
    ]
    assert [open_monitor(client, headers=k).status_code for k in (reader, stranger)] == [403, 201]
