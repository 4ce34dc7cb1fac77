import http.client
import json
import shutil

import pytest

from app.services.runtime.scratch import remove_abandoned, scratch_folder
from bop_audit.schemas.input_limits import InputLimits
from tests.support import counts, enqueue, eventually, paused_upload, post, upload

TABLE = b"g,label,generic,personalized\n" + b"a,1,0,1\n" * 20
FORM = {"Content-Type": "multipart/form-data; boundary=B"}


def part(name, content=b""):
    return b'--B\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s' % (name, content)


SPEC = part(b"spec", b'{"groups":["g"]}\r\n')


def test_the_file_limit_holds_from_both_sides(serve):
    client = serve(max_upload_bytes=len(TABLE))

    assert upload(client, TABLE, groups=["g"]).status_code == 201
    refusal = upload(client, TABLE + b"\n", groups=["g"])
    assert refusal.status_code == 413
    assert all(way in refusal.json()["detail"] for way in ("Parquet", "count", "bop-audit tally"))


@pytest.mark.parametrize("chunked", [False, True])
def test_the_json_limit_holds_with_or_without_a_length(serve, chunked):
    body = json.dumps(counts()).encode()
    client = serve(max_document_bytes=len(body))

    def send(content):
        headers = {"Content-Type": "application/json"}
        content = iter([content]) if chunked else content
        return client.post("/v1/audits", content=content, headers=headers).status_code

    assert (send(body), send(body + b" ")) == (201, 413)


def test_the_spec_limit_holds_from_both_sides(serve):
    client = serve(max_spec_bytes=len(json.dumps({"groups": ["g"], "metadata": {"k": "v"}})))

    assert upload(client, TABLE, groups=["g"], metadata={"k": "v"}).status_code == 201
    assert upload(client, TABLE, groups=["g"], metadata={"k": "vv"}).status_code == 413


def test_a_declared_length_is_refused_before_the_body_comes(client):
    connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
    connection.request("POST", "/v1/audits", b"", {**FORM, "Content-Length": 2**40})
    assert connection.getresponse().status == 413
    connection.close()


@pytest.mark.parametrize(
    ("start", "limit"), [(TABLE, "max_upload_bytes"), (b"PK\x03\x04", "max_document_bytes")]
)
def test_an_endless_upload_is_cut_off(serve, tmp_path, start, limit):
    client = serve(temp_dir=tmp_path, **{limit: 2**20})
    blocks = iter([SPEC, part(b"file", start), *[b"a,1,0,1\n" * 2**14] * 4000])

    assert client.post("/v1/audits", content=blocks, headers=FORM).status_code == 413
    assert next(blocks, None), "the whole body was read"
    assert list(tmp_path.iterdir()) == []
    assert post(client).status_code == 201


@pytest.mark.parametrize(
    ("headers", "body", "status", "code"),
    [
        (FORM, SPEC + part(b"file", TABLE), 400, "malformed_form"),
        (FORM, b"--X\r\n", 400, "malformed_form"),
        ({"Content-Type": "multipart/form-data"}, SPEC, 400, "malformed_form"),
        (FORM, SPEC + b"--B--\r\n", 422, "missing_part"),
        (FORM, SPEC + SPEC + b"--B--\r\n", 422, "unexpected_part"),
        (FORM, part(b"data", b"\r\n") + b"--B--\r\n", 422, "unexpected_part"),
        ({"Content-Type": "text/csv"}, TABLE, 415, "unsupported_media_type"),
        ({**FORM, "Content-Encoding": "gzip"}, SPEC, 415, "unsupported_encoding"),
    ],
)
def test_a_broken_form_is_never_audited(client, headers, body, status, code):
    reply = client.post("/v1/audits", content=body, headers=headers)
    assert (reply.status_code, reply.json()["code"]) == (status, code)


def test_no_file_outlives_a_caller_who_disconnects(serve, tmp_path):
    client = serve(temp_dir=tmp_path)
    with paused_upload(client):
        eventually(lambda: list(tmp_path.glob("*/file")))
    eventually(lambda: not list(tmp_path.iterdir()))
    assert client.get("/v1/audits").json()["items"] == []


def test_a_stalled_upload_gives_up_its_slot(serve):
    client = serve(max_concurrent_uploads=1, upload_idle_seconds=0.2)
    with paused_upload(client):
        assert eventually(lambda: post(client).status_code == 201)


def test_only_folders_without_an_owner_are_swept(tmp_path):
    limits = InputLimits(temp_dir=tmp_path)
    for name in ("bop-audit-rows-abandoned", "someone-elses"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "body").touch()
    with scratch_folder(limits) as in_use:
        (in_use / "body").touch()
        remove_abandoned(tmp_path)
        assert set(tmp_path.iterdir()) == {in_use, tmp_path / "someone-elses"}


def test_uploads_beyond_the_bound_are_told_to_retry(serve, tmp_path):
    client = serve(max_concurrent_uploads=1, temp_dir=tmp_path)
    with paused_upload(client) as finish:
        eventually(lambda: list(tmp_path.iterdir()))
        refusal = post(client)
        assert client.get("/v1/audits").status_code == 200
        assert finish() == 201
    assert (refusal.status_code, refusal.json()["code"]) == (503, "too_many_uploads")
    assert refusal.headers["retry-after"]


def test_a_full_queue_is_told_to_retry(serve, database_url):
    client = serve(database_url=database_url, worker=False, max_queued_jobs=2)
    first, _ = enqueue(client), enqueue(client)

    refusal = post(client)
    assert (refusal.status_code, refusal.json()["code"]) == (503, "queue_full")
    client.post(f"/v1/audits/{first}/cancel")
    assert enqueue(client)


def test_a_scratch_folder_that_has_vanished_is_made_again(serve, tmp_path):
    (rows := tmp_path / "rows").mkdir()
    client = serve(temp_dir=rows)
    with paused_upload(client) as finish:
        eventually(lambda: list(rows.glob("*/file")))
        shutil.rmtree(rows)
        assert finish() == 503
    assert (post(client).status_code, client.get("/readyz").status_code) == (201, 200)


def test_a_scratch_folder_that_cannot_be_written_is_not_ready(serve, tmp_path):
    (rows := tmp_path / "rows").touch()  # unlike a folder's mode, this stops root too
    client = serve(temp_dir=rows)
    for reply in (post(client), upload(client, TABLE, groups=["g"]), client.get("/readyz")):
        assert (reply.status_code, reply.json()["code"]) == (503, "no_room")
        assert "`temp_dir`" in reply.json()["detail"]
    rows.unlink()
    assert client.get("/readyz").status_code == 200
