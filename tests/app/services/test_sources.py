"""Tables by reference. Those that are read come from a real S3 server."""

import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError

import bop_audit
from app.config.settings import Settings
from app.integrations.object_stores import check_stores
from app.services.audits import fetching
from app.services.runtime import leases
from app.services.verification import verify
from app.storage.jobs import LeaseLost
from app.worker.loop import Worker
from tests.s3 import PASSWORD, options_for
from tests.support import ROOT, bearer, counts, eventually, post, process, upload

EXAMPLE = (ROOT / "examples" / "screening.csv").read_bytes()
GROUPS = ["sex", "age"]
AT_ONCE = {"Prefer": "respond-async"}


def refer(client, url, headers=None, **members):
    return post(client, {"groups": GROUPS, "source": {"url": url}, **members}, headers)


@pytest.fixture
def silent():
    """A store that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        options = options_for(listener.getsockname()[1])
        store = {"url": "s3://holdouts/ours", "projects": ["default"], "options": options}
        theirs = store | {"url": "s3://holdouts/theirs/", "projects": ["theirs"]}
        yield listener, {"ours": store, "theirs": theirs}


def connection_to(listener):
    try:
        return listener.accept()[0]
    except BlockingIOError:
        return None


OUTSIDE = [
    "s3://holdouts/theirs/t.csv",
    "s3://holdouts/ours-too/t.csv",
    "s3://holdouts/ours",
    "s3://holdouts/ours/",
    "s3://holdouts-too/ours/t.csv",
    "s3://holdouts/ours/../theirs/t.csv",
    "s3://holdouts/ours/a/../../theirs/t.csv",
    "s3://holdouts/ours/%2e%2e/theirs/t.csv",
    "s3://holdouts/ours/..%2Ftheirs/t.csv",
    "s3://holdouts/ours/..\\theirs\\t.csv",
    "s3://holdouts/ours/./t.csv",
    "s3://holdouts/ours//t.csv",
    "s3://holdouts/ours/t.csv?versionId=1",
    "s3://holdouts/ours/t.csv#x",
    "s3://holdouts/ours/.\t./theirs/t.csv",
    "s3://holdouts/ours/t\0.csv",
    "s3://HOLDOUTS/ours/t.csv",
    "gs://holdouts/ours/t.csv",
    "holdouts/ours/t.csv",
    "",
]


def test_a_url_outside_the_prefix_opens_no_connection(serve, silent):
    listener, stores = silent
    client = serve(stores=stores)
    for url in [*OUTSIDE, f"{stores['ours']['options']['endpoint']}/holdouts/ours/t.csv"]:
        problem = refer(client, url, AT_ONCE).json()
        assert (problem["status"], problem["code"]) == (422, "source_not_allowed"), url
        assert "theirs/'" not in problem["detail"]
    assert client.get("/v1/audits").json()["items"] == []
    assert connection_to(listener) is None

    # The same listener does hear of a URL that is allowed, and of its cancellation.
    audit = refer(client, "s3://holdouts/ours/t.csv", AT_ONCE).json()
    with eventually(lambda: connection_to(listener)) as connection:
        connection.settimeout(60)
        assert connection.recv(4096).startswith(b"GET /holdouts/ours/t.csv ")
        assert client.post(f"/v1/audits/{audit['id']}/cancel").json()["status"] == "cancelled"
        while connection.recv(4096):
            pass
    assert verify(client.context).faults == []


def test_an_unread_source_is_on_the_record_and_counts_as_queued(serve, silent, database_url):
    client = serve(worker=False, stores=silent[1], database_url=database_url, max_queued_jobs=1)
    reply = refer(client, "s3://holdouts/ours/t.csv", AT_ONCE)
    audit = reply.json()

    assert (reply.status_code, audit["input"]["format"]) == (202, "unread")
    assert audit["input"]["source"] == {"url": "s3://holdouts/ours/t.csv", "etag": None}
    assert client.get(f"/v1/audits/{audit['id']}/tally").json()["code"] == "no_tally"
    assert post(client, headers=AT_ONCE).json()["code"] == "queue_full"
    assert verify(client.context).faults == []

    client.context.settings = client.context.settings.model_copy(update={"stores": {}})
    fetching.read_source(client.context, leases.claim(client.context, "source"))
    assert client.get(f"/v1/audits/{audit['id']}").json()["error"]["code"] == "source_not_allowed"
    assert verify(client.context, recompute=True).faults == []


@pytest.mark.parametrize(
    ("members", "pointer"),
    [
        ({"source": "s3://b/t"}, "/source"),
        ({"source": {"url": "s3://b/t", "secret": "s"}}, "/source/secret"),
        ({"source": {"url": "s3://b/t"}, "data": []}, "/source"),
        ({"source": None}, "/data"),
        ({"source": {"url": "s3://b/t"}, "event_id": "a\0"}, "/event_id"),
        ({"source": {"url": "s3://b/t"}, "metric": "best"}, "/metric"),
    ],
)
def test_a_wrong_request_is_refused_at_once(client, members, pointer):
    problem = post(client, {"groups": GROUPS, **members}).json()
    assert (problem["status"], problem["errors"][0]["pointer"]) == (422, pointer)


def test_an_event_id_serves_as_an_idempotency_key(serve):
    client = serve()
    first, again = post(client, event_id="é 1"), post(client, event_id="é 1")
    assert (again.json()["id"], again.headers["idempotent-replayed"]) == (
        first.json()["id"],
        "true",
    )
    other = post(client, counts(hurt=(1, 1), event_id="é 1"))
    assert other.json()["code"] == "idempotency_key_reused"
    assert post(client, headers={"Idempotency-Key": "a"}, event_id="b").status_code == 422
    assert post(client, headers={"Idempotency-Key": "a"}, event_id="a").status_code == 201
    foreign = post(client, headers=bearer(client, project="other"), event_id="é 1")
    assert foreign.json()["id"] != first.json()["id"]


def test_a_store_that_cannot_work_is_refused_at_the_start(monkeypatch):
    store = {"url": "s3://b", "projects": ["p"], "options": options_for(9) | {"regoin": "x"}}
    with pytest.raises(bop_audit.AuditError, match="regoin") as refusal:
        check_stores(Settings(stores={"s": store}))
    assert PASSWORD not in refusal.value.detail
    check_stores(Settings(stores={"s": store | {"options": options_for(9)}}))
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    with pytest.raises(bop_audit.AuditError, match=r"bop-audit\[stores\]"):
        check_stores(Settings(stores={"s": store}))
    for url in ("file:///srv", "http://127.0.0.1/b", "s3://"):
        with pytest.raises(ValidationError):
            Settings(stores={"s": store | {"url": url}})


@pytest.mark.full
def test_an_object_is_audited_once_however_often_it_is_asked_for(serve, s3, database_url, tmp_path):
    path = "runs/7/site=a%20b é/holdout.csv"
    etag, url = s3.put(path, EXAMPLE), f"s3://holdouts/{path}"
    (rows := tmp_path / "rows").mkdir()
    client = serve(database_url=database_url, stores=s3.stores("runs"), temp_dir=rows)
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda _: refer(client, url, AT_ONCE, event_id="e"), range(20)))
    audit = refer(client, url, event_id="e").json()

    assert {reply.json()["id"] for reply in replies} == {audit["id"]}
    assert len(client.get("/v1/audits").json()["items"]) == 1
    assert audit["input"]["source"] == {"url": url, "etag": etag}
    uploaded = upload(client, EXAMPLE, groups=GROUPS).json()
    assert (audit["result"], audit["input"]["format"]) == (uploaded["result"], "csv")
    assert etag.strip('"') in client.get(f"/v1/audits/{audit['id']}/report").text
    assert url not in client.get(f"/v1/audits/{audit['id']}/report?min_group_size=5").text
    assert verify(client.context, recompute=True).faults == []
    assert list(rows.iterdir()) == []


@pytest.mark.full
def test_a_bad_object_ends_the_audit_with_the_usual_error(serve, s3):
    etag = s3.put("bad/columns.csv", b"a,b\n1,2\n")
    s3.put("bad/large.csv", EXAMPLE)
    s3.put("bad/empty.csv", b"")
    client = serve(stores=s3.stores("bad", upload_wait_seconds=0), max_upload_bytes=10_000)

    def ending(name, service=client):
        audit = refer(service, f"s3://holdouts/bad/{name}").json()
        assert (audit["status"], audit["result"]) == ("failed", None)
        return audit

    columns, usual = ending("columns.csv"), upload(client, b"a,b\n1,2\n", groups=GROUPS).json()
    assert columns["error"] == {"code": usual["code"], "detail": usual["detail"]}
    assert columns["input"]["source"]["etag"] == etag
    assert ending("empty.csv")["error"]["code"] == upload(client, b"", groups=GROUPS).json()["code"]
    assert ending("absent.csv")["error"]["code"] == "source_not_found"
    assert ending("large.csv")["error"]["code"] == "too_large"
    stranger = serve(stores=s3.stores(options=s3.options | {"secret_access_key": "another"}))
    assert ending("large.csv", stranger)["error"]["code"] == "source_forbidden"
    assert verify(client.context, recompute=True).faults == []


@pytest.mark.full
def test_an_outage_is_retried_until_the_store_is_given_up(serve, s3):
    s3.put("t.csv", EXAMPLE)
    patient = serve(worker=False, stores=s3.stores(), max_attempts=1)
    hasty = serve(stores=s3.stores(give_up_seconds=0.1))
    s3.stop()
    try:
        assert refer(hasty, "s3://holdouts/t.csv").json()["error"]["code"] == "source_unavailable"
        audit = refer(patient, "s3://holdouts/t.csv", AT_ONCE).json()
        for _ in range(2):
            lease = eventually(lambda: leases.claim(patient.context, "source"))
            fetching.read_source(patient.context, lease)
    finally:
        s3.start()
    with pytest.raises(LeaseLost):  # a worker that comes back late changes nothing
        fetching.read_source(patient.context, lease)
    with Worker(patient.context).running():
        ended = patient.get(f"/v1/audits/{audit['id']}", headers={"Prefer": "wait=60"}).json()
    assert ended["result"]["verdict"] == "violated"


@pytest.mark.full
def test_the_client_and_the_command_name_a_source_and_no_secret_is_logged(s3, command, tmp_path):
    s3.put("t.csv", EXAMPLE)
    settings = {
        "database_url": f"sqlite:///{tmp_path}/db",
        "stores": json.dumps(s3.stores(upload_wait_seconds=0)),
    }
    with (tmp_path / "log").open("w") as log, process("serve", log=log, **settings) as server:
        with bop_audit.Client(server.url) as client:
            assert (
                client.audit_source("s3://holdouts/t.csv", groups=GROUPS).result.bop.estimate
                == -0.08
            )
        asked = ["audit", "--url", server.url, "--groups", "sex,age", "--source"]
        assert command(*asked, "s3://holdouts/t.csv")[0] == 3
        code, _, error = command(*asked, "s3://holdouts/absent.csv")
    assert (code, "no object at this URL" in error) == (1, True)
    assert "audit_finished" in (logged := (tmp_path / "log").read_text())
    assert PASSWORD not in logged
    assert "t.csv" not in logged
