"""The client, against a real service."""

import gzip
import json
import pickle
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import zstandard

import bop_audit
from app.worker.loop import Worker
from bop_audit.client import connection
from bop_audit.schemas.audit import Audit
from bop_audit.tally.file import MAGIC
from tests.bop_audit.tables.tables import as_columns
from tests.support import ROOT, bearer, enqueue, eventually, post

EXAMPLE = ROOT / "examples" / "screening.csv"
SPEC = {"groups": ["sex", "age"]}


def key_for(service, role="write"):
    return bearer(service, role)["Authorization"].split()[1]


@contextmanager
def relay(service, drop_replies=0):
    """An address that passes requests on to the service, and the bytes that it passed."""
    sent, sockets = bytearray(), []

    def pump(source, target, record, drop):
        with suppress(OSError):
            while (data := source.recv(2**16)) and not drop:
                record += data
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                near = listener.accept()[0]
                far = socket.create_connection((service.base_url.host, service.base_url.port))
                drop = len(sockets) // 2 < drop_replies
                sockets.extend([near, far])
                for arguments in ((near, far, sent, False), (far, near, bytearray(), drop)):
                    threading.Thread(target=pump, args=arguments, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", sent
    for each in sockets:
        each.close()


def test_no_row_leaves_the_machine_unless_asked(client):
    rng = np.random.default_rng(0)
    table = pd.read_csv(EXAMPLE).assign(
        id=[f"patient-{at}" for at in range(4000)], generic=rng.random(4000), notes="private"
    )
    spec = {**SPEC, "threshold": 0.5, "columns": {"subject": "id"}}
    with relay(client) as (url, sent), bop_audit.Client(url) as remote:
        audit = remote.audit(table, **spec)
    start = sent.index(MAGIC) + len(MAGIC) + 2
    tally = zstandard.ZstdDecompressor().decompressobj().decompress(bytes(sent[start:]))

    assert len(sent) < 4000
    assert b"female" in tally
    assert b"patient" not in sent + tally
    assert b"private" not in sent + tally
    assert audit.result == bop_audit.audit(table, **spec)
    as_rows = bop_audit.Client(client.base_url).audit(table, send="rows", **spec)
    assert (audit.input.format, as_rows.input.format) == ("tally", "parquet")
    assert as_rows.result == audit.result


def test_a_file_is_sent_as_it_is_on_request(client, tmp_path):
    (tmp_path / "t").write_bytes(gzip.compress(EXAMPLE.read_bytes()))
    audit = bop_audit.Client(client.base_url).audit(tmp_path / "t", send="rows", **SPEC)
    assert (audit.input.format, audit.input.compression) == ("csv", "gzip")


def test_a_lost_reply_is_retried_and_makes_one_audit(serve):
    service = serve()
    with relay(service, drop_replies=1) as (url, sent), bop_audit.Client(url) as remote:
        audit = remote.audit(EXAMPLE, **SPEC)
        assert sent.count(b"POST /v1/audits") == 2
        assert [listed.id for listed in remote.audits()] == [audit.id]


def test_a_rerun_under_one_key_gets_the_first_audit_whatever_the_rounding(client):
    rng = np.random.default_rng(0)
    table = pd.read_csv(EXAMPLE).assign(generic=rng.random(4000), personalized=rng.random(4000))
    spec = {**SPEC, "metric": "log_loss", "idempotency_key": "nightly"}
    with bop_audit.Client(client.base_url) as remote:
        assert remote.audit(table, **spec).id == remote.audit(table[::-1], **spec).id
        with pytest.raises(bop_audit.AuditError, match="other data"):
            remote.audit(table.assign(generic=table.generic * 0.9999), **spec)


def test_it_waits_for_a_busy_service_and_for_the_result(serve):
    service = serve(worker=False, max_queued_jobs=1)
    enqueue(service)
    with ThreadPoolExecutor() as pool, bop_audit.Client(service.base_url) as remote:
        call = pool.submit(remote.audit, EXAMPLE, **SPEC)
        eventually(lambda: 'status="503"' in service.get("/metrics").text)
        with Worker(service.context).running():
            assert call.result().result.verdict == "violated"


def test_an_audit_without_a_result_is_never_returned_as_finished(serve):
    with bop_audit.Client(serve(worker=False).base_url, timeout=0) as remote:
        audit = remote.audit(EXAMPLE, wait=False, **SPEC)
        assert (audit.status, audit.result) == ("queued", None)
        with pytest.raises(bop_audit.AuditError, match="still queued"):
            remote.wait(audit.id)
        assert remote.cancel(audit.id).status == "cancelled"
        with pytest.raises(bop_audit.AuditError, match="has no result"):
            remote.wait(audit.id)


def test_a_policy_shapes_the_tally_and_still_binds_the_spec(serve):
    policy = {"groups": ["sex"], "required_gain": -0.5, "columns": {"label": "y"}}
    service = serve(policies={"release": policy, "other": {"groups": ["g"]}})
    table = pd.read_csv(EXAMPLE).rename(columns={"label": "y"})
    with bop_audit.Client(service.base_url) as remote:
        assert [(p.name, p.spec) for p in remote.policies()][1:] == [("release", policy)]
        audit = remote.audit(table, policy="release")
        assert (audit.policy, audit.result.verdict) == ("release", "certified")
        for spec, code in [({"required_gain": -0.6}, "conflict"), ({"policy": "x"}, "unknown")]:
            with pytest.raises(bop_audit.AuditError) as refusal:
                remote.audit(table, **{"policy": "release", **spec})
            assert code in refusal.value.code


def test_a_project_sees_only_the_policies_that_it_may_use(serve):
    projects = {"default": {"require_policy": ["b"]}}
    policies = {name: {"groups": ["g"]} for name in "ab"}
    listed = serve(policies=policies, projects=projects).get("/v1/policies").json()
    assert ([policy["name"] for policy in listed["items"]], listed["required"]) == (["b"], True)


def test_lists_are_paged_and_filtered(serve, monkeypatch):
    monkeypatch.setattr(connection, "_PAGE_SIZE", 2)
    service = serve()
    ids = [post(service, model={"name": "m", "version": n % 2}).json()["id"] for n in range(5)]
    remote = bop_audit.Client(service.base_url)

    assert [audit.id for audit in remote.audits(model="m")] == ids[::-1]
    assert [audit.id for audit in remote.audits(model_version=0)] == ids[::-2]
    assert list(remote.audits(created_after=datetime.now(UTC) + timedelta(hours=1))) == []
    audit = remote.audit(EXAMPLE, **SPEC)
    assert list(remote.groups(audit.id)) == audit.result.groups
    assert [group.finding for group in remote.groups(audit.id, finding="violated")] == ["violated"]


def test_a_result_fetches_its_groups_after_the_client_is_closed_but_pickles_no_key(serve):
    service, size = serve(), 150
    key = key_for(service)
    table = {name: values[:1] * size for name, values in as_columns().items()} | {"g": range(size)}
    with bop_audit.Client(service.base_url, key) as remote:
        audit = remote.audit(table, groups=["g"])
    assert audit.result.to_frame().equals(bop_audit.audit(table, groups=["g"]).to_frame())
    assert audit.record_hash in audit._repr_html_()
    assert key.encode() not in pickle.dumps(audit)


def test_a_portal_can_report_audit_again_and_erase(serve):
    hook = {"url": "http://127.0.0.1:9", "secret": "A" * 32}
    service = serve(projects={"default": {"webhooks": {"portal": hook}}})
    remote = bop_audit.Client(service.base_url, key_for(service, "admin"))
    audit = remote.audit(EXAMPLE, **SPEC)

    for format in ("html", "markdown", "csv"):
        options = {"format": format, "min_group_size": 600}
        assert remote.report(audit.id, **options) == audit.result.report(**options)
    assert remote.audit(remote.tally(audit.id), required_gain=-0.2).result.verdict == "certified"
    [delivery] = remote.deliveries(audit_id=audit.id)
    assert remote.resend(delivery.id).status == "pending"
    remote.erase(audit.id)
    assert remote.get(audit.id).result is None


def test_a_registrys_version_can_be_checked(serve):
    registry = {"url": "http://127.0.0.1:9", "webhook_secret": "s"}
    remote = bop_audit.Client(serve(worker=False, mlflow={"main": registry}).base_url)
    check = remote.check_version("main", "credit", 3)
    assert (check.model_version, check.status) == ("3", "queued")
    assert list(remote.checks("main", model="credit")) == [check]


@pytest.mark.parametrize("audit_id", ["", "..", "../../healthz", "x?y"])
def test_an_odd_id_reaches_no_other_route(client, audit_id):
    with pytest.raises(bop_audit.AuditError) as refusal:
        bop_audit.Client(client.base_url).get(audit_id)
    assert refusal.value.code in ("audit_not_found", "not_found")


def test_a_wrong_key_or_address_is_named(serve):
    service = serve()
    key_for(service)
    for url, key, code in [
        (service.base_url, "bop_wrong", "invalid_key"),
        (service.base_url, "two\nlines", "invalid_key"),
        ("localhost:8000", None, "invalid_url"),
        ("http://127.0.0.1:9", None, "unreachable"),
    ]:
        with pytest.raises(bop_audit.AuditError) as refusal:
            bop_audit.Client(url, key, timeout=0).policies()
        assert refusal.value.code == code


def test_a_newer_services_fields_and_values_are_kept(client):
    reply = post(client).json()
    reply["result"] |= {"verdict": "new verdict", "new_section": {"a": 1}}
    reply["result"]["bop"]["method"] = reply["spec"]["metric"] = "new"
    audit = connection.parse(Audit, reply)
    assert json.loads(audit.model_dump_json())["result"] == reply["result"]
