import base64
import hmac
import json
import time

import pytest

from app.integrations.mlflow_events import created_version, is_test_call, verify
from bop_audit.errors import Unauthenticated

REGISTRY = {"main": {"url": "http://127.0.0.1:9", "webhook_secret": "s3cret"}}
BASE = "/v1/integrations/mlflow/main"


def test_real_deliveries_verify_and_altered_ones_do_not(shared):
    recorded = json.loads((shared / "mlflow-deliveries.json").read_text())
    secret, verified = recorded["secret"], 0
    for delivery in recorded["deliveries"]:
        headers = {name.lower(): value for name, value in delivery["headers"].items()}
        body, sent = delivery["body"].encode(), int(headers["x-mlflow-timestamp"])
        if "x-mlflow-signature" in headers:
            assert verify(secret, headers, body, sent) == headers["x-mlflow-delivery-id"]
            verified += 1
        data = created_version(body)
        assert bool(data and is_test_call(data)) == delivery["scenario"].startswith("test-call")
        for altered in (
            (secret + "x", headers, body, sent),
            (secret, headers, body + b" ", sent),
            (secret, {**headers, "x-mlflow-delivery-id": "other"}, body, sent),
            (secret, {**headers, "x-mlflow-timestamp": str(sent + 1)}, body, sent),
            (secret, {**headers, "x-mlflow-signature": ""}, body, sent),
            (secret, {**headers, "x-mlflow-signature": "v1,é"}, body, sent),
            (secret, headers, body, sent + 301),
            (secret, headers, body, sent - 301),
        ):
            with pytest.raises(Unauthenticated):
                verify(*altered)
    assert verified == len(recorded["deliveries"]) - 1


def send(
    client,
    delivery_id="d1",
    entity="model_version",
    secret=b"s3cret",
    age=0,
    workspace=None,
    **data,
):
    event = {"entity": entity, "action": "created", "data": {"name": "m", "version": "1", **data}}
    if workspace:
        event["workspace"] = workspace
    body, sent = json.dumps(event), str(int(time.time()) - age)
    digest = hmac.digest(secret, f"{delivery_id}.{sent}.{body}".encode(), "sha256")
    headers = {
        "X-MLflow-Delivery-Id": delivery_id,
        "X-MLflow-Timestamp": sent,
        "X-MLflow-Signature": f"v1,{base64.b64encode(digest).decode()}",
    }
    reply = client.post(f"{BASE}/events", content=body, headers=headers).json()
    return reply.get("outcome") or reply["code"]


def test_only_a_fresh_signed_new_version_is_stored(serve, database_url):
    client = serve(database_url=database_url, worker=False, mlflow=REGISTRY)

    assert send(client, secret=b"guess") == "bad_signature"
    assert send(client, age=3600) == "stale_event"
    assert client.post(f"{BASE}/events", json={}).json()["code"] == "unsigned_event"
    assert send(client, entity="model_version_alias") == "ignored"
    assert send(client, name="example_model", source="models:/123") == "test"
    assert send(client, version="../2") == "invalid_version"
    assert client.get(f"{BASE}/audits").json()["items"] == []

    assert [send(client), send(client), send(client, "d2", version=2)] == [
        "queued",
        "repeat",
        "queued",
    ]
    first = client.get(f"{BASE}/audits?limit=1").json()
    second = client.get(f"{BASE}/audits", params={"cursor": first["next_cursor"]}).json()
    assert [check["model_version"] for check in first["items"] + second["items"]] == ["2", "1"]


def test_a_registry_with_a_workspace_serves_no_other(serve):
    client = serve(worker=False, mlflow={"main": {**REGISTRY["main"], "workspace": "team"}})
    body = {"model": "m", "model_version": 1}

    assert send(client, workspace="team") == "queued"
    assert [send(client, "d2", workspace="rival"), send(client, "d3")] == ["other_workspace"] * 2
    assert client.post(f"{BASE}/audits", json=body).json()["workspace"] == "team"
    refused = client.post(f"{BASE}/audits", json={**body, "workspace": "default"})
    assert refused.json()["code"] == "other_workspace"
    assert len(client.get(f"{BASE}/audits").json()["items"]) == 2


def test_a_workspace_is_a_name_and_cannot_add_a_header(serve):
    client = serve(worker=False, mlflow=REGISTRY)
    body = {"model": "m", "model_version": 1, "workspace": "team\r\nX-Other: 1"}

    assert client.post(f"{BASE}/audits", json=body).json()["code"] == "invalid_version"


def test_a_request_cannot_name_an_address(serve):
    client = serve(worker=False, mlflow=REGISTRY)
    body = {"model": "m", "model_version": 1}

    assert client.post(f"{BASE}/audits", json={**body, "url": "x"}).status_code == 422
    accepted = client.post(f"{BASE}/audits", json=body)
    assert client.get(accepted.headers["location"]).json() == accepted.json()
