"""What a table meets only on its way through a request."""

import csv
import io
import json

import pytest

from tests.bop_audit.tables import tables
from tests.bop_audit.tables.tables import (
    CLEAN,
    QUICK,
    ROWS,
    as_columns,
    as_csv,
    as_frame,
    as_records,
    counted,
    in_groups,
    sizes,
    written,
)
from tests.support import upload


def refused(reply, code, *words, status=422):
    assert (reply.status_code, reply.json().get("code")) == (status, code), reply.text[:600]
    assert all(word in reply.json()["detail"] for word in words)


def test_the_spec_limit_leaves_the_data_out(serve):
    small = serve(max_spec_bytes=500)

    def post(size):
        spec = {"groups": ["g"], "metadata": {"x": ""}}
        spec["metadata"]["x"] = "x" * (size - len(json.dumps(spec)))
        body = json.dumps({**spec, "data": as_columns(ROWS * 50)})
        return small.post("/v1/audits", content=body, headers={"Content-Type": "application/json"})

    assert post(500).status_code == 201
    refused(post(501), "too_large", "spec", status=413)


def test_the_depth_limit_ignores_brackets_in_text(client):
    def body(depth):
        nested = json.loads("[" * (depth - 2) + "]" * (depth - 2))
        data = {**as_columns(), "text": ['\\"' + "[" * 99 + "\\"], "nested": nested}
        return {"groups": ["g"], "data": data}

    assert client.post("/v1/audits", json=body(32)).status_code == 201
    refused(client.post("/v1/audits", json=body(33)), "json_too_deep", "32")
    refused(upload(client, b"[" * 100_000, groups=["g"]), "json_too_deep")


def test_the_file_name_and_media_type_are_ignored(client):
    file = ("audit.csv", written(as_frame()), "text/csv")
    reply = client.post("/v1/audits", data={"spec": '{"groups": ["g"]}'}, files={"file": file})
    assert reply.json()["input"]["format"] == "parquet"


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        (b'{"groups": ["g"], "data": {"g": [NaN]}}', 400, "invalid_json"),
        (b'{"groups": ["\xff"], "data": []}', 400, "invalid_json"),
        (b'{"groups": ["\\ud800"], "data": []}', 400, "invalid_json"),
        (b"", 400, "invalid_json"),
        (b"[1", 400, "invalid_json"),
        (b"[]", 422, "invalid_spec"),
        (b'{"groups": ["g"]}', 422, "invalid_spec"),
        (b'{"groups": ["g"], "data": null}', 422, "invalid_table"),
        (b'{"groups": ["g"], "data": [], "data": []}', 422, "duplicate_key"),
        (b'{"columns": {"label": "a", "label": "b"}, "data": []}', 422, "duplicate_key"),
    ],
)
def test_a_broken_json_request_is_refused(client, body, status, code):
    reply = client.post("/v1/audits", content=body, headers={"Content-Type": "application/json"})
    refused(reply, code, status=status)


@pytest.mark.parametrize("data", [as_columns(), as_records()])
def test_a_json_request_takes_columns_or_records(client, data):
    reply = client.post("/v1/audits", json={"groups": ["g"], "data": data})
    assert counted(reply.json()["result"]) == CLEAN


def test_hostile_values_stay_text(client):
    values = ["=1+1", "<script>", "$x$", "a|b", "a\nb", "a\0b", "'; DROP TABLE audits; --"]
    found = upload(client, as_csv(in_groups(*values)), groups=["g"]).json()
    assert sizes(found["result"]) == dict.fromkeys(values, 1)
    stored = client.get(f"/v1/audits/{found['id']}/groups").json()["items"]
    assert {item["group"]["g"] for item in stored} == set(values)
    export = client.get(f"/v1/audits/{found['id']}/groups.csv").raise_for_status().text
    assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(export)) for cell in row)


def test_a_downloaded_tally_is_audited_again(client):
    first = upload(client, as_csv(), groups=["g"], **QUICK).json()
    data = client.get(f"/v1/audits/{first['id']}/tally").content
    again = tables.audit(data)
    assert (again["result"], again["input"]["format"]) == (first["result"], "tally")
    assert counted(tables.result(data, metric="fnr", required_gain=-0.1))["F"] == (2, 1, 0)
    assert counted(tables.result(data, exclude_groups=[{"g": "M"}])) == {"F": CLEAN["F"]}
