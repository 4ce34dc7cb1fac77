"""Labels and each model's predictions, sent as separate parts of one form."""

import json

import polars as pl
import pytest

import bop_audit
from tests.support import ROOT, upload

WHOLE = pl.read_csv(ROOT / "examples" / "screening.csv").with_row_index("id")
SPEC = {"groups": ["sex", "age"], "join_on": "id", "columns": {"generic": "p", "personalized": "p"}}
TABLES = {
    "personalized": WHOLE.select("id", p="personalized").reverse(),
    "file": WHOLE.select("id", "sex", "age", "label"),
    "generic": WHOLE.select("id", p="generic").sample(fraction=1, shuffle=True, seed=0),
}
FILES = {name: table.write_csv().encode() for name, table in TABLES.items()}


def send(client, files=FILES, headers=None, spec=SPEC):
    return client.post(
        "/v1/audits",
        data={"spec": json.dumps(spec)},
        files={name: ("table", content) for name, content in files.items()},
        headers={"Prefer": "wait=60", **(headers or {})},
    )


def test_parts_give_the_whole_tables_result(serve, tmp_path):
    client = serve(temp_dir=tmp_path)
    expected = upload(client, WHOLE.write_csv(), groups=SPEC["groups"]).json()["result"]
    assert expected["verdict"] == "violated"
    assert send(client).json()["result"] == expected
    assert list(tmp_path.iterdir()) == []

    with bop_audit.Client(client.base_url) as remote:
        models = {role: TABLES[role] for role in ("generic", "personalized")}
        audit = remote.audit(TABLES["file"], **models, send="rows", **SPEC)
    assert audit.result.model_dump(mode="json") == expected


@pytest.mark.parametrize(
    ("files", "spec", "code"),
    [
        (FILES, SPEC | {"join_on": None}, "invalid_spec"),
        ({"generic": FILES["generic"]}, SPEC, "missing_part"),
        (FILES | {"labels": b""}, SPEC, "unexpected_part"),
        (FILES | {"generic": FILES["generic"] + b"0,1\n"}, SPEC, "repeated_id"),
        (FILES | {"generic": b""}, SPEC, "no_rows"),
    ],
)
def test_bad_parts_are_refused(client, files, spec, code):
    problem = send(client, files, spec=spec).json()
    assert (problem["status"], problem["code"]) == (422, code)


def test_one_limit_covers_all_parts_together(serve):
    client = serve(max_upload_bytes=sum(map(len, FILES.values())))
    assert send(client).status_code == 201
    assert send(client, FILES | {"generic": FILES["generic"] + b"\n"}).status_code == 413


def test_an_idempotency_key_covers_every_part_in_its_role(client):
    key = {"Idempotency-Key": "parts"}
    first = send(client, headers=key).json()
    assert send(client, dict(reversed(FILES.items())), key).json()["id"] == first["id"]
    for other in (
        FILES | {"generic": FILES["personalized"]},
        FILES | {"personalized": FILES["generic"]},
        FILES | {"generic": FILES["personalized"], "personalized": FILES["generic"]},
        {"file": FILES["file"]},
    ):
        assert send(client, other, key).json()["code"] == "idempotency_key_reused"
