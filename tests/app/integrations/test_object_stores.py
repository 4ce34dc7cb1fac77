"""Answers that MinIO cannot be made to give come from a stand-in on loopback."""

import gzip
import json
import os
import re
import threading
from contextlib import contextmanager
from functools import reduce
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from app.config.settings import Settings
from app.integrations.object_stores import check_stores, download
from bop_audit.errors import AuditError, Unavailable
from tests.s3 import options_for
from tests.support import ROOT, eventually, post

TABLE = b"g,label,generic,personalized\n" + b"a,1,0,1\n" * 20


@pytest.fixture(autouse=True)
def _no_real_cloud(monkeypatch):
    for name in list(os.environ):
        if re.match(r"(?i)aws_|azure_|google_|\w+_proxy$", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GCE_METADATA_HOST", "127.0.0.1:9")


@contextmanager
def standing_in():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.calls.append((self.path, self.headers))
            status, headers, body = server.answer(self.headers)
            self.send_response(status)
            usual = {"ETag": '"1"', "Last-Modified": self.date_time_string()}
            for name, value in {"Content-Length": len(body), **usual, **headers}.items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.answer = [], lambda _: (200, {}, TABLE)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def cloud():
    with standing_in() as server:
        yield server


def stores(cloud, url="s3://holdouts/", without=(), **changes):
    shared = {"allow_http": True, "skip_signature": True}
    options = {
        "s3": options_for(cloud.server_port),
        "az": shared | {"account_name": "a", "endpoint": cloud.url, "msi_endpoint": cloud.url},
        "gs": shared | {"base_url": cloud.url},
    }[url[:2]] | changes
    options = {name: value for name, value in options.items() if name not in without}
    return {"s": {"url": url, "projects": ["default"], "options": options}}


def fetch(tmp_path, configured, name="PRIVATE.csv"):
    settings = Settings(stores=configured)
    download(settings, settings.stores["s"], name, tmp_path / "file")
    return (tmp_path / "file").read_bytes()


def refusing(status, code):
    body = f"<Error><Code>{code}</Code><Message>PRIVATE</Message></Error>".encode()
    return lambda _: (status, {}, body)


@pytest.mark.parametrize(
    ("url", "answer", "code", "cause"),
    [
        ("s3://b", refusing(301, "PermanentRedirect"), "source_unreadable", "another region"),
        ("s3://b", refusing(400, "ExpiredToken"), "source_unreadable", "have expired"),
        ("s3://b", refusing(400, "Odd"), "source_unreadable", "400 Odd"),
        ("s3://b", refusing(403, "InvalidObjectState"), "source_unreadable", "archived"),
        ("az://b", refusing(409, "BlobArchived"), "source_unreadable", "archived"),
        ("s3://b", lambda _: (200, {"Content-Length": None}, b""), "source_unreadable", "length"),
        ("gs://b", lambda _: (200, {"ETag": None}, TABLE), "source_unreadable", "`endpoint`"),
        ("s3://b", refusing(403, "AccessDenied"), "source_forbidden", "403 AccessDenied"),
        ("s3://b", refusing(429, "SlowDown"), "source_unavailable", "429 SlowDown"),
        ("gs://b", refusing(503, "Busy"), "source_unavailable", "503 Busy"),
        ("s3://b", lambda _: (200, {"Content-Length": 999}, TABLE), "source_unavailable", ""),
    ],
)
def test_only_an_outage_is_worth_another_try(cloud, tmp_path, url, answer, code, cause):
    cloud.answer = answer
    with pytest.raises(AuditError) as refusal:
        fetch(tmp_path, stores(cloud, url), "PRIVATE/BlobArchived.csv")
    error = refusal.value
    assert (error.code, isinstance(error, Unavailable)) == (code, code == "source_unavailable")
    assert cause in error.detail
    assert not re.search(r"PRIVATE|127\.0", error.detail)


def test_the_cause_reaches_the_audit(serve, cloud):
    cloud.answer = refusing(400, "ExpiredToken")
    body = {"groups": ["g"], "source": {"url": "s3://holdouts/t.csv"}}
    error = post(serve(stores=stores(cloud)), body).json()["error"]
    assert (error["code"], "expired" in error["detail"]) == ("source_unreadable", True)
    assert len(cloud.calls) == 1


def test_an_object_that_google_would_decompress_comes_as_it_is_stored(cloud, tmp_path):
    def transcoding(headers):
        if "gzip" in headers.get("accept-encoding", ""):
            return 200, {"Content-Encoding": "gzip"}, gzip.compress(TABLE)
        return 200, {"Content-Length": None}, TABLE

    cloud.answer = transcoding
    assert gzip.decompress(fetch(tmp_path, stores(cloud, "gs://b"))) == TABLE


def test_the_clouds_variables_reach_the_connection(cloud, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    with standing_in() as proxy:
        monkeypatch.setenv("AWS_PROXY_URL", proxy.url)
        check_stores(Settings(stores=stores(cloud, without=["allow_http"])))
        assert fetch(tmp_path, stores(cloud, without=["allow_http"])) == TABLE
    assert (len(proxy.calls), cloud.calls) == (1, [])


def test_a_redirect_takes_no_credentials_along(cloud, tmp_path):
    with standing_in() as other:
        cloud.answer = lambda _: (307, {"Location": f"{other.url}/t.csv"}, b"")
        assert fetch(tmp_path, stores(cloud)) == TABLE
    assert ["authorization" in each.calls[0][1] for each in (cloud, other)] == [True, False]


@pytest.mark.parametrize(
    ("changes", "variables", "fix"),
    [
        ({"endpoint": "127.0.0.1:9"}, {}, "must start with https://"),
        ({"without": ["endpoint"]}, {"AWS_ENDPOINT_URL": "127.0.0.1:9"}, "must start with"),
        ({"allow_http": False}, {"AWS_ALLOW_HTTP": "true"}, "allow_http = true"),
        ({"without": ["access_key_id", "secret_access_key"]}, {"AWS_PROFILE": "p"}, "AWS_PROFILE"),
    ],
)
def test_a_store_that_cannot_work_stops_the_start(cloud, monkeypatch, changes, variables, fix):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(AuditError, match=fix):
        check_stores(Settings(stores=stores(cloud, **changes)))


def test_a_panic_of_the_client_is_not_blamed_on_the_table(cloud, tmp_path):
    with pytest.raises(AuditError, match="`endpoint`"):
        fetch(tmp_path, stores(cloud, endpoint="127.0.0.1:9"))


def test_the_sagemaker_recipe_audits_a_table_that_comes_late(serve, cloud):
    page = (ROOT / "docs" / "integrations.md").read_text()
    recipe = page[page.index("### SageMaker") :]
    _, paths, template = re.findall(r"^```json\n(.*?)^```", recipe, re.M | re.S)
    detail = {"ModelPackageGroupName": "credit", "ModelPackageVersion": 2}
    detail["CustomerMetadataProperties"] = json.loads(re.search(r"Properties=(.*)`", recipe)[1])
    for name, path in json.loads(paths).items():
        value = reduce(dict.get, path.split(".")[1:], {"detail": detail})
        template = template.replace(f"<{name}>", str(value))
    store_url = re.search(r'^url = "(s3:.*?)"', page, re.M)[1]
    client = serve(stores=stores(cloud, store_url), policies={"release": {"groups": ["g"]}})

    cloud.answer = refusing(404, "NoSuchKey")
    first = post(client, json.loads(template), {"Prefer": "respond-async"}).json()
    eventually(lambda: len(cloud.calls) >= 2)
    cloud.answer = lambda _: (200, {}, TABLE)
    audit = post(client, json.loads(template)).json()
    assert (audit["id"], audit["status"]) == (first["id"], "succeeded")
    assert audit["model"] == {"name": "credit", "version": "2"}
