import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
import sqlalchemy as sa
from alembic import command
from prometheus_client.parser import text_string_to_metric_families

from app.services import keys
from app.services.audits import stored
from app.services.runtime.logs import _describe_exception
from app.storage.database import Database
from app.storage.migrations import alembic_config, is_current, migrate
from bop_audit.errors import Conflict
from tests.postgres import Postgres
from tests.support import (
    bearer,
    enqueue,
    http_client,
    opened,
    post,
    process,
    run,
    running_service,
    upload,
)


def test_the_migrations_make_the_schema_that_the_code_expects(database_url):
    with opened(database_url=database_url) as context, context.database.write() as connection:
        command.check(alembic_config(connection))  # raises on any difference
        assert is_current(connection)


def test_many_may_migrate_at_once(database_url):
    def start(_):
        with closing(Database(database_url)) as database:
            migrate(database)
            with database.read() as connection:
                return is_current(connection)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(start, range(6)))


def test_a_newer_schema_is_not_ready_and_not_touched(serve, database_url):
    client = serve(database_url=database_url)
    assert client.get("/readyz").status_code == 200
    with client.context.database.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = 'future'"))

    assert client.get("/readyz").json()["code"] == "schema_mismatch"
    with pytest.raises(Conflict, match="Upgrade bop-audit"):
        migrate(client.context.database)


@pytest.mark.usefixtures("postgres")
@pytest.mark.full
def test_the_service_rides_out_a_database_restart():
    with Postgres() as own, running_service(database_url=own.new_database()) as client:
        scraper, unseen, revoked = (bearer(client) for _ in range(3))
        client.headers.update(scraper)
        before = post(client).json()
        for key in (scraper, revoked):
            assert "bop_database_up 1.0" in client.get("/metrics", headers=key).text
        keys.revoke_in_any_project(client.context, revoked["Authorization"].split()[1])
        assert client.get("/metrics", headers=revoked).status_code == 401
        own.stop()
        metrics = client.get("/metrics").text
        assert ("bop_database_up 0.0" in metrics, "bop_requests_total" in metrics) == (True, True)
        for key in (unseen, revoked, {"Authorization": ""}):
            assert client.get("/metrics", headers=key).status_code == 503
        for reply in (post(client), client.get("/v1/audits"), client.get("/readyz")):
            assert (reply.status_code, reply.headers["retry-after"]) == (503, "2")
        assert client.get("/healthz").status_code == 200
        own.start()
        assert client.get(f"/v1/audits/{before['id']}").json() == before
        assert post(client).json()["result"] == before["result"]


def test_the_probes_answer_head(client):
    assert [client.head(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


@pytest.mark.parametrize("root", ["", "/audit"])
def test_locations_are_paths_under_the_proxys_prefix(serve, root):
    client = serve(worker=False, root_path=root)
    reply = post(client, headers={"Prefer": "respond-async"})
    assert reply.headers["location"] == f"{root}/v1/audits/{reply.json()['id']}"
    redirect = client.get("/v1/audits/?limit=1")
    assert (redirect.status_code, redirect.headers["location"]) == (
        307,
        f"{root}/v1/audits?limit=1",
    )

    assert client.get("/openapi.json").json().get("servers") == ([{"url": root}] if root else None)
    linked = re.findall(r"""["'](/[^"']+\.(?:js|css|json))["']""", client.get("/docs").text)
    assert [path.startswith(f"{root}/") for path in linked] == [True] * 3
    assert all(client.get(path.removeprefix(root)).status_code == 200 for path in linked)


def test_metrics_cover_workers_in_other_processes(serve, database_url):
    with running_service(database_url=database_url) as other:
        for hurt in (15, 200, 200):
            post(other, hurt=(20, hurt))
    client = serve(database_url=database_url, worker=False)
    client.get(f"/v1/audits/{enqueue(client)}")

    families = text_string_to_metric_families(client.get("/metrics").text)
    value = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert value["bop_verdicts_total", "certified"] == 1
    assert value["bop_verdicts_total", "violated"] == 2
    assert value["bop_job_seconds_count",] == 3
    assert value["bop_queue_depth", "audit"] == 1
    assert value["bop_queue_age_seconds", "audit"] > 0
    assert value["bop_requests_total", "GET", "/v1/audits/{id}", "200"] == 1


def test_other_projects_verdicts_are_shown_only_to_a_listed_project(serve, database_url):
    client = serve(database_url=database_url)
    ours, theirs = bearer(client, project="ours"), bearer(client, project="theirs")
    post(client, headers=ours)
    assert "bop_verdicts_total" in client.get("/metrics", headers=ours).text
    metrics = client.get("/metrics", headers=theirs).text
    assert ("bop_verdicts" in metrics, "bop_queue_depth" in metrics) == (False, True)
    listed = serve(database_url=database_url, metrics_projects=["theirs"])
    assert "bop_verdicts_total" in listed.get("/metrics", headers=theirs).text


def test_a_link_made_through_a_proxy_with_tls_has_tls(serve):
    client = serve()
    client.headers.update(bearer(client) | {"X-Forwarded-Proto": "https"})
    link = client.post(f"/v1/audits/{post(client).json()['id']}/links").json()
    assert link["url"].startswith("https://")


def test_metrics_can_be_narrowed_to_some_projects(serve):
    client = serve(worker=False, metrics_projects=["ops"])
    assert client.get("/metrics").json()["code"] == "metrics_forbidden"
    keys = [bearer(client, "read", "ops"), bearer(client, "admin", "lending")]
    assert [client.get("/metrics", headers=key).status_code for key in keys] == [200, 403]


@pytest.mark.full
def test_the_greeting_works_and_the_log_is_json_without_rows_or_keys(tmp_path):
    url = f"sqlite:///{tmp_path}/db"
    with (
        (tmp_path / "log").open("w") as log,
        process("serve", log=log, database_url=url, log_level="debug") as server,
        http_client(server.url) as client,
    ):
        curl = subprocess.run(server.greeting[2], shell=True, capture_output=True, check=True)
        assert json.loads(curl.stdout)["result"]["verdict"] == "certified"
        key = run("keys", "create", "--project", "p", "--role", "write", database_url=url).stdout
        client.headers.update({"Authorization": f"Bearer {key.strip()}", "X-Request-Id": "r-1"})
        table = b"g,label,generic,personalized\nPRIVATE,1,0,1\n"
        assert upload(client, table, groups=["g"]).headers["x-request-id"] == "r-1"
        refusal = upload(client, table + b"a,PRIVATE,0,0\nb,0,0,0\n", groups=["g"])
        assert "private" in refusal.text.lower()
        client.get("/v1/audits/PRIVATE?model=PRIVATE")
        # What a child prints, such as a panic's text, must go nowhere.
        family = psutil.Process(server.pid).children(recursive=True)
        forked = [child for child in family if "forkserver" in child.parent().cmdline()[-1]]
        assert forked
        assert all(log.name not in [file.path for file in child.open_files()] for child in forked)
        server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0

    text = (tmp_path / "log").read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    assert [line["status"] for line in lines if line.get("request_id") == "r-1"] == [201, 422, 404]
    assert "private" not in text.lower()
    assert key.strip().split("_")[2] not in text


def test_a_fault_is_a_problem_reply_and_its_text_stays_out_of_the_log(client, monkeypatch):
    fault = ValueError("PRIVATE")

    def crash(*_):
        raise fault

    monkeypatch.setattr(stored, "list_audits", crash)
    reply = client.get("/v1/audits")

    assert (reply.status_code, reply.json()["code"]) == (500, "internal_error")
    assert reply.headers["x-request-id"] in reply.json()["detail"]
    logged = _describe_exception(None, "error", {"exc_info": fault})
    assert logged["error"] == "ValueError"
    assert "PRIVATE" not in str(logged)
